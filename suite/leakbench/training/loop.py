"""The one training loop: a cosine schedule, on accelerate."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from transformers import get_cosine_schedule_with_warmup

from leakbench.errors import LeakbenchError
from leakbench.plugins import Defense
from leakbench.progress_bars import progress
from leakbench.training.allocator import reused_memory
from leakbench.training.cache import LOG
from leakbench.training.state import Training

MAX_GRADIENT_NORM = 1.0


def train(
    training: Training,
    defenses: Sequence[Defense],
    precision: str,
    folder: Path,
    after_epoch: Callable[[int], object] = lambda epoch: None,
) -> None:
    """Leaves the kept weights in the model, and a log in `folder`."""
    AcceleratorState._reset_state(reset_partial_state=True)  # or the first victim's precision would stay
    accelerator = Accelerator(
        mixed_precision="bf16" if precision == "bfloat16" else "no", cpu=not torch.cuda.is_available()
    )
    model, plain_losses = training.model, training.losses
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    for defense in defenses:
        defense.training(training)
    steps = sum(map(len, training.epochs))
    schedule = get_cosine_schedule_with_warmup(training.optimizer, int(training.warmup * steps), steps)
    running, optimizer, schedule = accelerator.prepare(training.model, training.optimizer, schedule)
    history: list[float] = []
    best: dict[str, torch.Tensor] = {}
    kept = 0
    with reused_memory(), progress("training", "steps", steps) as bar:
        for number, epoch in enumerate(training.epochs, 1):
            running.train()
            for batch in epoch:
                if training.gradients:
                    training.gradients(running, batch)
                else:
                    accelerator.backward(training.losses(running, batch).mean())
                if not math.isfinite(accelerator.clip_grad_norm_(trained.values(), MAX_GRADIENT_NORM)):
                    raise LeakbenchError("training diverged; lower `learning_rate`")
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                bar.update()
            after_epoch(number)
            if training.validation:
                running.eval()
                with torch.no_grad():
                    history.append(
                        torch.cat([plain_losses(running, b) for b in training.validation]).mean().item()
                    )
                bar.set_postfix(validation_loss=history[-1])
            if not training.keep_best:
                kept = number
            elif history[-1] == min(history):
                kept, best = number, {name: p.detach().to("cpu", copy=True) for name, p in trained.items()}
            elif training.patience and number - kept >= training.patience:
                break
    model.load_state_dict(best, strict=False)
    accelerator.unwrap_model(running, keep_fp32_wrapper=False)
    log = {"validation_losses": history, "kept_epoch": kept, "facts": training.facts}
    (folder / LOG).write_text(json.dumps(log))
