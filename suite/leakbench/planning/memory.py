"""The memory that a model takes, from its config alone. Activations come on top."""

from functools import cache
from pathlib import Path

from leakbench.api.cell import Victim
from leakbench.models.loading import Weights
from leakbench.training.recipe import Recipe

# A weight, its gradient and AdamW's two moments, in fp32. ZeRO-3 keeps the weight twice.
TRAINED_BYTES, FROZEN_BYTES = 16, 4


@cache
def _parameters(folder: Path) -> int:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(config, trust_remote_code=False).num_parameters())


def serving_bytes(weights: Weights, dtype: str) -> int:
    return _parameters(weights.model.folder()) * (4 if dtype == "float32" else 2)


def training_bytes(victim: Victim, weights: Weights) -> int:
    """In each process. Any other victim than a fine-tuned one is taken to keep its model frozen."""
    parameters = _parameters(weights.model.folder())
    if not isinstance(victim, Recipe):
        return parameters * FROZEN_BYTES
    each = FROZEN_BYTES if victim.method == "lora" else TRAINED_BYTES + FROZEN_BYTES * bool(victim.zero)
    return parameters * each // victim.processes
