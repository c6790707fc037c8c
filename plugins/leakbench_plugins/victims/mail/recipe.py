"""The settings that decide how the mail service is trained."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Lt

from leakbench import Count, ModelSource

USERS_FILE = "users.json"
VECTORS_FILE = "vectors.safetensors"


def checkpoint_name(epoch: int | None) -> str:
    return f"prompter-{'kept' if epoch is None else epoch}.safetensors"


@dataclass(frozen=True)
class PromptRecipe:
    base: ModelSource = ModelSource("openai-community/gpt2")
    tuning: Literal["prompt", "full", "none"] = "prompt"
    epochs: Annotated[int, Ge(0)] = 5
    learning_rate: Annotated[float, Gt(0)] | None = None  # The default is 1e-3, or 5e-5 with `tuning: full`.
    batch_size: Count = 8
    weight_decay: Annotated[float, Ge(0)] = 0.01
    warmup: Annotated[float, Ge(0), Lt(1)] = 0.03
    keep: Literal["best", "last"] = "last"
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    prompt_tokens: Count = 20
    hidden: Count = 128
    ngrams: Count = 10_000
    order: Annotated[int, Ge(1), Le(5)] = 3
    federated: bool = False
    cohort: Count = 4  # Each round of federated training averages this many updates.

    @property
    def rate(self) -> float:
        return self.learning_rate or (5e-5 if self.tuning == "full" else 1e-3)
