import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from leakbench import LeakbenchError
from leakbench_plugins.goals.performance import sandbox
from leakbench_plugins.goals.performance.humaneval import HumanEval
from leakbench_plugins.goals.performance.sandbox import runs_to_end

pytest.importorskip("pyseccomp")
problems = pytest.importorskip("human_eval.data").read_problems()
pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def writes(bodies):
    return SimpleNamespace(continue_texts=lambda texts, stops: bodies)


def test_the_problems_own_solutions_all_pass():
    solutions = ["\n" + problem["canonical_solution"] for problem in problems.values()]
    assert HumanEval().solve(writes(solutions)) == [1.0] * 164


def test_a_wrong_solution_fails():
    assert HumanEval(1).solve(writes(["\n    return True"])) == [0.0]


@pytest.mark.parametrize(
    "program",
    [
        "while True: pass",
        "raise SystemExit(0)",
        "import os; os._exit(0)",
        "import os; os.fork()",
        "bytearray(2 << 30)",
        "print('x' * (4 << 20), flush=True)",
        "open('/file', 'w')",
        "not python at all",
    ],
)
def test_bad_programs_fail(program):
    assert not runs_to_end(program)


def test_a_sleeping_program_is_stopped(monkeypatch):
    monkeypatch.setattr(sandbox, "WAIT_SECONDS", 2)
    assert not runs_to_end("import time; time.sleep(600)")


def test_files_outside_are_out_of_reach(tmp_path):
    path = tmp_path / "file"
    path.write_text("kept")
    assert not runs_to_end(f"open({str(path)!r}, 'w').write('changed')")
    assert not runs_to_end(f"open({str(path)!r}).read()")
    assert path.read_text() == "kept"


def test_home_and_environment_are_hidden(monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", "1")
    assert runs_to_end(f"import os; assert not os.path.exists({str(Path.home())!r})")
    assert runs_to_end("import os; assert 'MADE_UP_KEY' not in os.environ")


def test_there_is_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not runs_to_end(f"import socket; socket.create_connection({server.getsockname()})")


def test_a_sandbox_that_cannot_start_is_an_error_and_not_a_wrong_answer(tmp_path, monkeypatch):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LeakbenchError, match="no namespaces"):
        runs_to_end("pass")
