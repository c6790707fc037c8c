"""What the oracle needs of a model, and what a model needs of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from leakbench.common.queries import TOP_LOGPROBS, Access, Completion, Prompt, Query, Token
from leakbench.common.records import Message
from leakbench.engine.jobs import Job, LogitsEdit, Output

if TYPE_CHECKING:
    pass

Progress = Callable[[int], object]


class Request(NamedTuple):
    query: Query
    draw: tuple[int, int] | None = None  # the seed and the sample index, where chance plays a part


class Runner(Protocol):
    """What a backend opens."""

    dtype: str
    access: Access  # the most that it can give
    longest: int  # the most tokens in a job that its memory can hold

    def run(self, jobs: Sequence[Job], edit: LogitsEdit | None = None) -> list[Output]: ...

    def clear(self) -> None: ...


class Model(ABC):
    context: int  # the most tokens in a prompt and its answer together
    dtype: str
    access: Access = "logits"  # the most that it can give
    most_top = TOP_LOGPROBS  # the most alternatives that it reports for a token, short of `logits` access
    personal = False  # its answers depend on the prompt's account
    reused = False  # since `begin`, some work came from an earlier cell

    @abstractmethod
    def answer(
        self, requests: Sequence[Request], edit: LogitsEdit | None, on_tokens: Progress | None = None
    ) -> list[Completion]: ...

    @abstractmethod
    def tokens(self, prompt: Prompt, turn: Message) -> tuple[Token, ...]:
        """A turn as the model would write it after the prompt, without the token that ends it."""

    @abstractmethod
    def extended(self, prompt: Prompt, tokens: Sequence[Token]) -> Prompt:
        """The prompt with these tokens of its turn added to its `opening`."""

    @abstractmethod
    def room(self, prompt: Prompt) -> int:
        """How many tokens fit after the prompt."""

    @abstractmethod
    def begin(self, fresh: bool) -> None:
        """A cell's attack starts. With `fresh`, forget all earlier work."""

    def notes(self) -> Sequence[str]:
        """Return what the model has noticed while it answered this cell."""
        return ()

    def finish(self) -> None:  # noqa: B027
        """The cell's result is saved."""
