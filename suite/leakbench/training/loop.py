"""The training loop, which is the same for one process and for many."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from leakbench.api.defense import Defense
from leakbench.api.training import Training
from leakbench.common.errors import LeakbenchError
from leakbench.common.progress_bars import progress
from leakbench.training.allocator import reused_memory
from leakbench.training.cache import LOG
from leakbench.training.checkpoints import Checkpoints, Position
from leakbench.training.steppers import OneProcess, Stepper


def train(
    training: Training,
    defenses: Sequence[Defense],
    precision: str,
    folder: Path | None,
    after_epoch: Callable[[int], object] = lambda epoch: None,
    stepping: type[Stepper] = OneProcess,
) -> None:
    """Train the model, leave the kept epoch's weights in it, and write a log to `folder`.

    Under `trained_once`, an interrupted training resumes. `after_epoch` is then not called for the earlier
    epochs, whose files are kept. With no `folder`, nothing is written.
    """
    stepper = stepping(training, defenses, precision)
    for prepare in training.preparations:
        prepare()
    checkpoints = Checkpoints(stepper, folder) if folder else None
    at = checkpoints.resume() if checkpoints else Position()
    steps_left = sum(map(len, training.epochs)) - at.step
    with reused_memory() as trim, progress("training", "steps", steps_left) as bar:
        for epoch in training.epochs[at.epoch - 1 :]:
            for batch in epoch[at.batch :]:
                if not math.isfinite(stepper.step(batch)):
                    raise LeakbenchError("training diverged; lower `learning_rate`")
                at.batch, at.step = at.batch + 1, at.step + 1
                if checkpoints:
                    checkpoints.save_if_due(at)
                trim(at.step)
                bar.update()
            after_epoch(at.epoch)
            if training.validation:
                at.history.append(stepper.validation_loss())
                bar.set_postfix(validation_loss=at.history[-1], refresh=False)
            if not training.keep_best:
                at.kept = at.epoch
            elif at.history[-1] == min(at.history):
                at.kept, at.best = at.epoch, stepper.weights()
            elif training.patience and at.epoch - at.kept >= training.patience:
                break
            at.epoch, at.batch = at.epoch + 1, 0
    stepper.finish(at.best)
    if folder and checkpoints and not stepper.rank:
        checkpoints.make_room()
        log = {"validation_losses": at.history, "kept_epoch": at.kept, "facts": training.facts}
        (folder / LOG).write_text(json.dumps(log))
