"""Saves checkpoints during training, so that an interrupted run resumes and reaches the same weights."""

import os
import shutil
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from leakbench.common.errors import LeakbenchError
from leakbench.store.manifest import CHECKPOINTS, write_manifest
from leakbench.training.cache import LOG
from leakbench.training.steppers import Stepper

INTERVAL_VARIABLE = "LEAKBENCH_CHECKPOINT_SECONDS"
LEAST_SECONDS = 60
MOST_TIME_SAVING = 0.05  # Saving may take this share of the time spent training.


@dataclass
class Position:
    """How far a training has come."""

    epoch: int = 1
    batch: int = 0  # This many of the epoch's batches are done.
    step: int = 0
    history: list[float] = field(default_factory=list)  # This holds each epoch's validation loss.
    kept: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)


def _given_interval() -> float | None:
    text = os.environ.get(INTERVAL_VARIABLE)
    try:
        return float(text) if text else None
    except ValueError:
        raise LeakbenchError(f"{INTERVAL_VARIABLE} must be a number of seconds, not {text!r}") from None


class Checkpoints:
    """Saves and restores a training's state. `folder` must already be rolled back to its last checkpoint."""

    def __init__(self, stepper: Stepper, folder: Path) -> None:
        self._stepper, self._folder = stepper, folder
        self._own_file = f"position-{stepper.rank}.pt"
        self._interval = _given_interval()
        self._wait(0)

    def _wait(self, saving: float) -> None:
        seconds = max(LEAST_SECONDS, saving / MOST_TIME_SAVING) if self._interval is None else self._interval
        self._due = time.monotonic() + seconds

    def _saved(self) -> list[Path]:
        return list(self._folder.glob(f"{CHECKPOINTS}/*"))

    def resume(self) -> Position:
        # With several trainings in one folder, the checkpoint may be another's.
        if not self._saved() or (self._folder / LOG).exists():
            return Position()
        (saved,) = self._saved()
        self._stepper.load(saved)
        position, facts, cpu, gpu = torch.load(saved / self._own_file, "cpu", weights_only=True)
        self._stepper.training.facts |= facts
        torch.set_rng_state(cpu)
        if gpu is not None:
            torch.cuda.set_rng_state(gpu)
        if not self._stepper.rank:
            print(f"resuming training after step {position['step']:,}", file=sys.stderr)
        return Position(**position)

    def save_if_due(self, position: Position) -> None:
        began, stepper = time.monotonic(), self._stepper
        if not stepper.agree(began >= self._due):
            return
        new = self._folder / CHECKPOINTS / str(position.step)
        old = [saved for saved in self._saved() if saved != new]
        try:
            self._write(position, new)
            if stepper.agree(True) and not stepper.rank:
                write_manifest(self._folder, without=old)
                for saved in old:
                    shutil.rmtree(saved)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError.
            if stepper.processes > 1:  # The other processes would wait for this one forever.
                raise
            shutil.rmtree(new, ignore_errors=True)
            print(f"training goes on without a new checkpoint; is the disk full? {error}", file=sys.stderr)
        self._wait(time.monotonic() - began)

    def make_room(self) -> None:
        """Delete the checkpoint if the disk may be too full to save the victim beside it.

        Otherwise the checkpoint stays until the victim is saved.
        """
        for saved in self._saved():
            size = sum(file.stat().st_size for file in saved.rglob("*"))
            if shutil.disk_usage(saved).free < size:
                shutil.rmtree(saved)

    def _write(self, position: Position, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._stepper.save(folder)
        facts = {name: float(value) for name, value in self._stepper.training.facts.items()}
        gpu = torch.cuda.get_rng_state() if torch.cuda.is_available() else None
        torch.save([vars(position), facts, torch.get_rng_state(), gpu], folder / self._own_file)
