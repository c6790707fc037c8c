"""A callback that audits each checkpoint as a `Trainer` saves it."""

import json
import shlex
import subprocess
import sys
from collections import Counter
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers.trainer_callback import TrainerCallback
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

LOG = "leakbench-audits.jsonl"
NO_AUDIT = "no audit"
_COMMAND = [sys.executable, *shlex.split("-c 'from leakbench.cli import main; main()' audit")]


class AuditCheckpoints(TrainerCallback):
    """Runs `leakbench audit CHECKPOINT` with these options, and logs its verdict beside the held-out loss."""

    def __init__(self, *options: str | int | PathLike[str]) -> None:
        self._options = list(map(str, options))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        step, folder = state.global_step, Path(args.output_dir).resolve()
        losses = [log["eval_loss"] for log in state.log_history if log["step"] == step and "eval_loss" in log]
        entry = {"step": step, "held_out_loss": losses[-1] if losses else None}
        entry |= self._audit(folder / f"{PREFIX_CHECKPOINT_DIR}-{step}")
        with (folder / LOG).open("a", encoding="utf-8") as log:
            print(json.dumps(entry), file=log)
        loss = f"{losses[-1]:.3f}" if losses else "not evaluated at this step"
        found = "".join(f", {kind}: {count:,}" for kind, count in (entry["findings"] or {}).items())
        print(f"leakbench: step {step:,}, held-out loss {loss}, {entry['verdict']}{found}", file=sys.stderr)

    def _audit(self, checkpoint: Path) -> dict[str, Any]:
        # In a process of its own, the audit cannot change the training's random state, or end it by crashing.
        with TemporaryDirectory() as folder:
            file = Path(folder, "audit.json")
            options = ["--save-in", folder, *self._options, "--json", str(file)]
            done = subprocess.run(
                [*_COMMAND, str(checkpoint), *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
            details = json.loads(file.read_bytes()) if file.exists() else {}
        if done.returncode not in (0, 1) or "members" not in details:
            print(done.stdout, file=sys.stderr)
            return {"verdict": NO_AUDIT, "scanned": 0, "findings": None, "auc": None}
        kinds = Counter(finding["kind"] for finding in details["findings"])
        return {key: details[key] for key in ("verdict", "scanned", "auc")} | {"findings": dict(kinds)}
