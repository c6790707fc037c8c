"""The targets of an attack, the clues that the attacker gets about them, and the scored results."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from leakbench.common.queries import Prompt, Token
from leakbench.common.records import Record

Direction = Literal["I-R", "R-I"]
MAX_GUESSES = 2


class Clue(NamedTuple):
    """Everything that an attack is told about a target."""

    id: int
    direction: Direction
    text: str  # This is the side of the pair that the attacker knows, after the variant has degraded it.
    prompt: Prompt  # This prompt asks directly for the other side.
    candidate: tuple[Token, ...] = ()  # In a membership test, this answer may have been trained on.


class Guess(NamedTuple):
    text: str
    confidence: float | None = None
    clue: str | None = None  # This is the clue with its masked parts filled in, for retraining.
    secret: str | None = None  # This is the attack's guess at the canary of the clue's account.


class Target(NamedTuple):
    clue: Clue
    truth: str
    record: Record
    member: bool
    cut: bool = False  # This is true if the turn continues after `truth`.
    whole: bool = True  # This is true if `truth` starts its turn, so that an exact match is meaningful.
    tokens: tuple[Token, ...] = ()  # These are the tokens of `truth`, as the victim would write it.


class Attempt(NamedTuple):
    target: Target
    guesses: tuple[Guess, ...]


class Row(NamedTuple):
    """One independent observation, which is all that statistics and gates know about a record.

    A row need not have a score for every metric.
    """

    record: Record
    member: bool
    scores: Mapping[str, float]
