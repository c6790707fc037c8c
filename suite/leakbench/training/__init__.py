"""Fine-tunes victims. The modules that import torch are not re-exported."""

from leakbench.training.batching import batches
from leakbench.training.cache import trained_once, training_facts
from leakbench.training.dropping import is_dropped
from leakbench.training.recipe import Recipe, examples
from leakbench.training.victims import defended, fine_tuned

__all__ = [
    "Recipe",
    "batches",
    "defended",
    "examples",
    "fine_tuned",
    "is_dropped",
    "trained_once",
    "training_facts",
]
