"""What the engine is asked and what it answers, in token ids."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor


class LogitsEdit(Protocol):
    """A logits defense: pure, hashable and picklable. Each row is one position of one job."""

    def __call__(self, logits: "Tensor", prefixes: Sequence[Sequence[int]], draws: "Tensor") -> "Tensor":
        """Map fp32 logits [rows, vocabulary] to new ones, and leave the argument as it is.

        `prefixes` are all the ids before each position, and `draws` are uniform in [0, 1).
        """


class Job(NamedTuple):
    """Continue `context`, or, when `forced` is given, score those tokens after it."""

    context: tuple[int, ...]
    max_tokens: int = 0
    stop: frozenset[int] = frozenset()
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    top: int = 0  # how many of the likeliest tokens to report at each step; 0 reports no log-probabilities
    seed: int = 0  # under 2**63; with the position, it decides every draw, for sampling and for the edit
    forced: tuple[int, ...] = ()
    soft_prompt: "Tensor | None" = None  # [length, hidden] embeddings that come before `context`
    moments: bool = False


class Output(NamedTuple):
    """One entry for each step. Log-probabilities are those after the edit and before the temperature."""

    ids: list[int]  # a stop token is included, as the last
    logprobs: list[float]  # this and the next two are empty when the job's `top` is 0
    top_ids: list[list[int]]  # likeliest first; a greedy step's first is the token that it chose
    top_logprobs: list[list[float]]
    moments: list[list[float]]  # if asked for: the mean and the standard deviation of the log-probability
