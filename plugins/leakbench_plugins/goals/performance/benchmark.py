"""Defines a benchmark, a set of problems with known answers, and how a model is prompted with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import LeakbenchError, Message, Model, Oracle, Plugin, Prompt, Query, Record


@dataclass(frozen=True)
class Writer:
    """Generates text from a model with fixed decoding settings."""

    model: Model
    oracle: Oracle
    temperature: float = 0.0
    top_p: float = 1.0

    def answer(self, prompts: Sequence[Prompt]) -> list[str]:
        queries = [Query(prompt, temperature=self.temperature, top_p=self.top_p) for prompt in prompts]
        return [completion.text for completion in self.oracle.generate(queries)]

    def continue_texts(self, texts: Sequence[str], stops: Sequence[str]) -> list[str]:
        """Return the model's continuation of each text, up to the first of `stops`. No template is used."""
        prompts = [Prompt((Message("text", text),)) for text in texts]
        if cramped := sum(self.model.room(prompt) < self.oracle.max_new_tokens for prompt in prompts):
            raise LeakbenchError(
                f"{cramped:,} benchmark problems leave no room for {self.oracle.max_new_tokens} tokens in a "
                f"context of {self.model.context:,}; lower `max_tokens`, or set `benchmark: none`"
            )
        written = self.answer(prompts)
        for stop in stops:
            written = [text.partition(stop)[0] for text in written]
        return written


@dataclass(frozen=True)
class Benchmark(Plugin, ABC):
    """A set of problems with known answers.

    No scenario names it as a plugin. It is a `Plugin` so that its data and code are part of the key under
    which scores are stored.
    """

    count: int | None = None  # If set, only the first `count` problems are used.

    @abstractmethod
    def check(self) -> None:
        """Raise `LeakbenchError` if it cannot run on this machine."""

    @abstractmethod
    def problems(self) -> list[Record]: ...

    @abstractmethod
    def solve(self, writer: Writer) -> list[float]:
        """Return 1 for each problem that the writer solves, and 0 for each that it does not."""
