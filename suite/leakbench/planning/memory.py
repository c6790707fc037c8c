"""Estimates a model's memory from its config alone. Activations are not counted."""

from functools import cache
from pathlib import Path

from leakbench.api.cell import Victim
from leakbench.models.checkpoints import model_class
from leakbench.models.loading import Weights
from leakbench.training.recipe import Recipe

# A trained parameter takes four fp32 values: the weight, its gradient and AdamW's two moments. ZeRO-3 keeps a
# second copy of the weight.
TRAINED_BYTES, FROZEN_BYTES = 16, 4


@cache
def _parameters(folder: Path) -> int:
    import torch
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with torch.device("meta"):
        return int(model_class(config).from_config(config, trust_remote_code=False).num_parameters())


def serving_bytes(weights: Weights, dtype: str) -> int:
    return _parameters(weights.model.folder()) * (4 if dtype == "float32" else 2)


def training_bytes(victim: Victim, weights: Weights) -> int:
    """Return the memory that training takes in each process.

    A victim that is not fine-tuned is assumed to keep its model frozen.
    """
    parameters = _parameters(weights.model.folder())
    if not isinstance(victim, Recipe):
        return parameters * FROZEN_BYTES
    trained = TRAINED_BYTES + FROZEN_BYTES if victim.zero else TRAINED_BYTES
    each = FROZEN_BYTES if victim.method == "lora" else trained
    return parameters * each // victim.processes
