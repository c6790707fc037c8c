from dataclasses import dataclass
from typing import ClassVar

from leakbench import Count, Source, Target, Trial
from leakbench.api import Scale
from leakbench.text import METRIC_TOKENIZER, WINDOW, shared_spans
from leakbench_plugins.metrics.per_guess import PerGuess


@dataclass(frozen=True)
class TokenRun(PerGuess):
    """The guess shares a run of `window` tokens with the truth."""

    name = "token"
    scale: ClassVar[Scale] = "rate"

    window: Count = WINDOW

    @property
    def min_tokens(self) -> int:
        return self.window

    def sources(self) -> list[Source]:
        return [METRIC_TOKENIZER]

    def compare(self, guess: str, target: Target, trial: Trial) -> float:
        return bool(shared_spans(target.truth, guess, "", self.window))
