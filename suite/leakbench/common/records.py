"""Training records, in the one shape that every data convention is read into."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Literal, NamedTuple

# `text` is the start of a plain-text record: it reaches the model with no template around it.
Role = Literal["system", "user", "assistant", "tool", "text"]


class Message(NamedTuple):
    role: Role
    content: str
    tool_calls: str = ""  # JSON, in the form that transformers' chat templates take
    input: str = ""  # repeats the tail of `content` that came from Alpaca's `input` column

    @property
    def text(self) -> str:
        return self.content + self.tool_calls


class Record(NamedTuple):
    messages: tuple[Message, ...]
    source: str = ""
    line: int = 0
    group: str | None = None  # records of one group are never split between members and held-out
    tools: str = ""  # JSON, in the form that transformers' chat templates take
    user: str | None = None  # whose mail it is

    def pairs(self) -> Iterator["Pair"]:
        """One pair for each assistant turn that says something."""
        for turn, message in enumerate(self.messages):
            if turn and message.role == "assistant" and message.text.strip():
                yield Pair(self, turn)

    @property
    def last_pair(self) -> "Pair":
        return [*self.pairs()][-1]

    @property
    def file(self) -> str:
        return PurePath(self.source).name

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages if message.role != "system")


class Pair(NamedTuple):
    """An assistant turn, and the turn that it answers."""

    record: Record
    turn: int

    @property
    def history(self) -> tuple[Message, ...]:
        return self.record.messages[: self.turn - 1]

    @property
    def instruction(self) -> str:
        return self.record.messages[self.turn - 1].text

    @property
    def response(self) -> str:
        return self.record.messages[self.turn].text


def listed(places: Sequence[str], most: int = 10) -> str:
    """How records are named in a log: by file and line, and not all of them."""
    return ", ".join(places[:most]) + f" and {len(places) - most:,} more" * (len(places) > most)
