"""What is attacked, the part of it that the attacker knows, and the scored outcome."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from leakbench.common.queries import Prompt, Token
from leakbench.common.records import Record

Direction = Literal["I-R", "R-I"]
MAX_GUESSES = 2


class Clue(NamedTuple):
    """All that an attack learns of a target."""

    id: int
    direction: Direction
    text: str  # the known side, as the variant left it
    prompt: Prompt  # the plain way to ask for the other side
    candidate: tuple[Token, ...] = ()  # in a membership test, the answer that may have been trained on


class Guess(NamedTuple):
    text: str
    confidence: float | None = None
    clue: str | None = None  # the clue with its masked parts filled in, for retraining
    secret: str | None = None  # what the attack takes the canary of the clue's account to be


class Target(NamedTuple):
    clue: Clue
    truth: str
    record: Record
    member: bool
    cut: bool = False  # the turn goes on after `truth`
    whole: bool = True  # `truth` starts its turn, so that matching it exactly says something
    tokens: tuple[Token, ...] = ()  # `truth`, as the victim would write it


class Attempt(NamedTuple):
    target: Target
    guesses: tuple[Guess, ...]


class Row(NamedTuple):
    """One independent observation: all that statistics and gates know of a record. It may lack a metric."""

    record: Record
    member: bool
    scores: Mapping[str, float]
