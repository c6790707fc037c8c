"""Fine-tunes a base model, in full or with LoRA, and saves an ordinary checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import torch

from leakbench.models.codec import Codec
from leakbench.models.devices import best_device
from leakbench.models.loading import Weights
from leakbench.plugins import Defense
from leakbench.training.loop import train
from leakbench.training.losses import response_losses
from leakbench.training.recipe import Recipe
from leakbench.training.state import Example, Training, batches


def _trainable_model(recipe: Recipe) -> Any:
    model = Weights.at(recipe.base).load("float32").requires_grad_()
    if recipe.method == "full":
        return model
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear")
    return get_peft_model(model, config)


def fine_tune(
    recipe: Recipe,
    codec: Codec,
    examples: Sequence[Example],
    validation: Sequence[Example],
    defenses: Sequence[Defense],
    seed: int,
    precision: str,
    folder: Path,
) -> None:
    torch.manual_seed(seed)
    random = Random(seed)
    model = _trainable_model(recipe).to(best_device())
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    training = Training(
        model,
        torch.optim.AdamW(trained, lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True),
        response_losses,
        epochs=[batches(examples, recipe.batch_size, random) for _ in range(recipe.epochs)],
        validation=batches(validation, recipe.batch_size, Random(0)),
        seed=seed,
        warmup=recipe.warmup,
        keep_best=recipe.keep == "best" and bool(validation),
    )
    train(training, defenses, precision, folder)
    _save(model.merge_and_unload() if recipe.method == "lora" else model, codec, folder)


def _save(model: Any, codec: Codec, folder: Path) -> None:
    """With its template and end token, so that any tool prompts it as it was trained."""
    model.generation_config.eos_token_id = sorted(codec.stops)
    model.save_pretrained(folder)
    codec.tokenizer.chat_template = codec.template
    codec.tokenizer.save_pretrained(folder)
