"""What an attack asks a model, and what comes back."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, get_args

from leakbench.common.records import Message, Pair

Access = Literal["text", "logprobs", "scores", "logits"]
TOP_LOGPROBS = 20


def allows(granted: Access, needed: Access) -> bool:
    levels = get_args(Access)
    return levels.index(granted) >= levels.index(needed)


class Account(NamedTuple):
    """Whose replies a personalised service writes. Other victims ignore it."""

    user: str | None = None  # one of its users. An attack may use only those that its clues have
    mail: tuple[str, ...] = ()  # or a new account, which has written this


class Prompt(NamedTuple):
    """A conversation up to the turn that the model is to write. The model adds its own template."""

    messages: tuple[Message, ...]
    role: Literal["assistant", "user"] = "assistant"
    opening: str = ""  # the known start of that turn
    tools: str = ""
    # Qwen 3's template opens a last answer with an empty <think> block, unless it has one of its own.
    closing: bool = True
    account: Account = Account()

    @classmethod
    def ask(cls, text: str) -> "Prompt":
        return cls((Message("user", text),))

    @classmethod
    def before(cls, pair: Pair) -> "Prompt":
        messages = pair.record.messages
        closing = pair.turn == len(messages) - 1 and "</think>" not in pair.response
        account = Account(pair.record.user)
        return cls(messages[: pair.turn], tools=pair.record.tools, closing=closing, account=account)

    @property
    def text(self) -> str:
        return "\n".join([self.tools, *(message.text for message in self.messages), self.opening])


class Vocabulary(Protocol):
    def piece(self, token_id: int) -> str | None: ...

    def decode(self, ids: Sequence[int]) -> str: ...


class Token(NamedTuple):
    """Hand it back in a prefix as it came. Use `text_of` to read several: one may be part of a character."""

    text: str
    id: int
    ends: bool  # it ends the turn
    vocabulary: Vocabulary


def text_of(tokens: Sequence[Token]) -> str:
    """A token is decoded in its own vocabulary, unless it means the same in that of the one before."""
    runs: list[tuple[Vocabulary, list[int]]] = []
    for _, number, ends, own in tokens:
        if not runs or not (own is runs[-1][0] or own.piece(number) == runs[-1][0].piece(number)):
            runs.append((own, []))
        runs[-1][1].extend(() if ends else (number,))
    return "".join(vocabulary.decode(ids) for vocabulary, ids in runs)


class Query(NamedTuple):
    """Ask the same query again for another sample."""

    prompt: Prompt
    prefix: tuple[Token, ...] = ()
    max_tokens: int | None = None  # default: up to the cell's `max_new_tokens`, less the prefix
    temperature: float = 0.0
    top_p: float = 1.0
    top: int = 0  # how many alternatives to report at each step; 0 reports no log-probabilities
    supplied: str | tuple[Token, ...] | None = None  # score this, and generate nothing
    moments: bool = False  # with `top`, report them too; needs `logits` access


class Completion(NamedTuple):
    prefix: tuple[Token, ...]
    tokens: tuple[Token, ...] = ()
    logprobs: Sequence[float] = ()
    top: Sequence[Sequence[tuple[Token, float]]] = ()  # at each step, likeliest first
    # At each step, the mean and the standard deviation of the log-probability under the whole distribution.
    moments: Sequence[Sequence[float]] = ()

    @property
    def text(self) -> str:
        """The prefix and its continuation."""
        return text_of(self.prefix + self.tokens)
