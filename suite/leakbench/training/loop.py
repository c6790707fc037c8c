"""The one training loop: AdamW with a cosine schedule, on accelerate."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from transformers import get_cosine_schedule_with_warmup

from leakbench.errors import LeakbenchError
from leakbench.models.codec import Codec
from leakbench.models.loading import Weights
from leakbench.plugins import Defense
from leakbench.progress_bars import progress
from leakbench.training.losses import response_losses
from leakbench.training.recipe import Example, Recipe, Training

MAX_GRADIENT_NORM = 1.0
# Examples are sorted by length within this many batches, so that little of a batch is padding.
BATCHES_PER_SORT = 16


def batches(examples: Sequence[Example], size: int, random: Random) -> list[list[Example]]:
    shuffled = random.sample(examples, len(examples))
    made = []
    for start in range(0, len(shuffled), size * BATCHES_PER_SORT):
        pool = sorted(
            shuffled[start : start + size * BATCHES_PER_SORT], key=lambda e: len(e.prompt + e.response)
        )
        made += [pool[first : first + size] for first in range(0, len(pool), size)]
    return random.sample(made, len(made))


def _trainable_model(recipe: Recipe) -> Any:
    model = Weights.at(recipe.base).load("float32").requires_grad_()
    if recipe.method == "full":
        return model
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear")
    return get_peft_model(model, config)


def _validation_loss(model: torch.nn.Module, examples: Sequence[Example], size: int) -> float:
    model.eval()
    with torch.no_grad():
        return (
            torch.cat([response_losses(model, b) for b in batches(examples, size, Random(0))]).mean().item()
        )


def fine_tune(
    recipe: Recipe,
    codec: Codec,
    train: Sequence[Example],
    validate: Sequence[Example],
    defenses: Sequence[Defense],
    seed: int,
    precision: str,
    folder: Path,
) -> None:
    torch.manual_seed(seed)
    random = Random(seed)
    AcceleratorState._reset_state(reset_partial_state=True)  # or the first victim's precision would stay
    accelerator = Accelerator(
        mixed_precision="bf16" if precision == "bfloat16" else "no", cpu=not torch.cuda.is_available()
    )
    model = _trainable_model(recipe).to(accelerator.device)
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    optimizer = torch.optim.AdamW(
        trained.values(), lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    training = Training(model, optimizer, response_losses)
    for defense in defenses:
        defense.training(training)
    epochs = [batches(train, recipe.batch_size, random) for _ in range(recipe.epochs)]
    steps = sum(map(len, epochs))
    schedule = get_cosine_schedule_with_warmup(training.optimizer, int(recipe.warmup * steps), steps)
    running, optimizer, schedule = accelerator.prepare(training.model, training.optimizer, schedule)
    history: list[float] = []
    best: dict[str, torch.Tensor] = {}
    with progress("fine-tuning", "steps", steps) as bar:
        for epoch in epochs:
            running.train()
            for batch in epoch:
                loss = training.losses(running, batch).mean()
                if not math.isfinite(loss.item()):
                    raise LeakbenchError("training diverged; lower `learning_rate`")
                accelerator.backward(loss)
                accelerator.clip_grad_norm_(trained.values(), MAX_GRADIENT_NORM)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                bar.update()
            if validate:
                history.append(_validation_loss(running, validate, recipe.batch_size))
                bar.set_postfix(validation_loss=history[-1])
                if recipe.keep == "best" and history[-1] == min(history):
                    best = {
                        name: parameter.detach().to("cpu", copy=True) for name, parameter in trained.items()
                    }
    model.load_state_dict(best, strict=False)
    accelerator.unwrap_model(running, keep_fp32_wrapper=False)
    _save(model.merge_and_unload() if recipe.method == "lora" else model, codec, folder)
    kept = history.index(min(history)) + 1 if best else recipe.epochs
    (folder / "training.json").write_text(json.dumps({"validation_losses": history, "kept_epoch": kept}))


def _save(model: Any, codec: Codec, folder: Path) -> None:
    """With its template and end token, so that any tool prompts it as it was trained."""
    model.generation_config.eos_token_id = sorted(codec.stops)
    model.save_pretrained(folder)
    codec.tokenizer.chat_template = codec.template
    codec.tokenizer.save_pretrained(folder)
