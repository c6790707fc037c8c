import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

# Thread pools do not survive a fork.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "NUMBA_THREADING_LAYER": "workqueue",
    "TOKENIZERS_PARALLELISM": "false",
}


@pytest.fixture(scope="package")
def project(tmp_path_factory, clinic, recipe):
    """A folder with a scenario of one victim and two cells."""
    folder = tmp_path_factory.mktemp("project")
    scenario = {
        "domain": {"files": {"members": str(clinic.members), "held_out": str(clinic.held_out)}},
        "victim": {"finetune": recipe | {"epochs": 3, "records": 12, "validation": 0.2, "keep": "best"}},
        "attack": ["vanilla", {"vanilla": {"temperature": 1.0}}],
        "targets": 4,
        "max_new_tokens": 8,
        "backend": {"local": {"dtype": "float32", "cache_gb": 0.01}},
        "metrics": ["exact", "ntc"],
    }
    (folder / "mine.audit.yaml").write_text(yaml.safe_dump(scenario))
    return folder


@pytest.fixture(scope="package")
def start(project, tmp_path_factory):
    """Starts `pytest` on the project, with a checkpoint at every step. `forker.py` explains the options."""
    scratch, numbers, running = tmp_path_factory.mktemp("forks"), itertools.count(), set()
    command = [sys.executable, Path(__file__).with_name("forker.py"), "mine.audit.yaml", scratch / "home"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=project, env=os.environ | ONE_THREAD, **pipes) as forker:
        assert "ready\n" in iter(forker.stdout.readline, "")

        def ask(**command):
            print(json.dumps(command), file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        def go(home, *arguments, at=None, disk=None):
            log = scratch / f"{next(numbers)}.log"
            log.touch()
            env = {
                "LEAKBENCH_HOME": str(home),
                "LEAKBENCH_CHECKPOINT_SECONDS": "0",
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            }
            arguments = ["-p", "leakbench.pytest_plugin", "-p", "no:cacheprovider", *arguments]
            pid = ask(cwd=str(project), env=env, log=str(log), arguments=arguments, at=at, disk=disk)
            running.add(pid)

            def finish():
                code, counted = ask(wait=pid), log.with_suffix(".json")
                running.remove(pid)
                moments = json.loads(counted.read_text()) if counted.exists() else {}
                return SimpleNamespace(code=code, output=log.read_text(), moments=moments)

            return SimpleNamespace(pid=pid, log=log, finish=finish)

        yield go
        for pid in running:
            os.kill(pid, signal.SIGKILL)
