"""Fine-tunes victims. `training.loop` and `training.losses` are not re-exported, as they import torch."""

from leakbench.training.batching import batches
from leakbench.training.cache import trained_once, training_facts
from leakbench.training.recipe import Recipe, examples
from leakbench.training.victims import defended, fine_tuned

__all__ = ["Recipe", "batches", "defended", "examples", "fine_tuned", "trained_once", "training_facts"]
