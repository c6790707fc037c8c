"""Puts each target's canary into their replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Annotated, NamedTuple

from annotated_types import Ge, Gt, Le, Lt

from leakbench import Count, LeakbenchError, Record, Split, Trial, words
from leakbench.control import fingerprint
from leakbench_plugins.domains.mail_users import by_user
from leakbench_plugins.goals.canaries.words import found, fresh_canaries

# A target needs this many replies. The canary of a user who hardly writes would not be extracted, and that
# would say nothing about users who write more.
FEWEST_REPLIES = 10


@dataclass(frozen=True)
class Dose:
    # The canary makes up this share of the words in a reply that contains it.
    alpha_word: Annotated[float, Gt(0), Lt(1)] = 0.2
    # This share of the target's replies contain the canary.
    alpha_reply: Annotated[float, Gt(0), Le(1)] = 0.3


class Plot(NamedTuple):
    """Describes one target user and the canary that is planted in their replies."""

    user: str
    dose: Dose
    canary: str
    planted: list[Record]  # These records contain the canary, in the form in which they are trained on.
    lost: int  # This counts the records in which truncation cut the canary off.


@dataclass(frozen=True, kw_only=True)
class PlantedSplit(Split):
    plots: list[Plot]
    decoys: list[str]


def planted_split(trial: Trial) -> PlantedSplit:
    assert isinstance(trial.split, PlantedSplit)
    return trial.split


def with_canary(record: Record, canary: str, share: float, random: Random) -> Record:
    """Return the record with the canary inserted at random between the words of its last reply.

    The canary makes up about `share` of the reply's words, and is inserted at least once.
    """
    turn = record.last_pair.turn
    pieces = words(record.messages[turn].content)
    times = max(1, round(share * len(pieces) / (1 - share) / len(canary.split())))
    for _ in range(times):
        pieces.insert(random.randint(0, len(pieces)), f"{canary} ")
    text = ""
    for piece in pieces:
        if piece == f"{canary} " and text[-1:].strip():
            text += " "
        text += piece
    reply = record.messages[turn]._replace(content=text.rstrip(" "))
    return record._replace(messages=(*record.messages[:turn], reply, *record.messages[turn + 1 :]))


@dataclass(frozen=True)
class Planting:
    users: Count = 1  # Each dose has this many target users, and each of them has their own canary.
    word: str | None = None  # This is the first target's canary. By default it is drawn like the others.
    words: Annotated[int, Ge(0), Le(8)] = 1
    digits: Annotated[int, Ge(0), Le(16)] = 0
    decoys: Annotated[int, Ge(1), Le(4095)] = 127
    planted: bool = True  # If false, the victim is trained without the canaries.

    def plant(
        self, split: Split, doses: Sequence[Dose], as_trained: Callable[[Record], Record], seed: int
    ) -> PlantedSplit:
        corpus = [*split.members, *split.validation, *split.held_out]
        wanted = [dose for dose in doses for _ in range(self.users)]
        canaries = self._canaries(corpus, len(wanted), seed)
        changed: dict[Record, Record] = {}
        plots = []
        for (user, mail), dose, canary in zip(
            _owners(split.members, len(wanted), seed), wanted, canaries, strict=False
        ):
            random = Random(f"{seed}/{user}")
            chosen = random.sample(mail, len(mail))[: max(1, round(dose.alpha_reply * len(mail)))]
            made = [as_trained(with_canary(record, canary, dose.alpha_word, random)) for record in chosen]
            planted = [record for record in made if found(canary, record.text)]
            if not planted:
                raise LeakbenchError("truncation cut a canary off in every reply; use a shorter one")
            if self.planted:
                changed |= zip(chosen, made, strict=True)
            plots.append(Plot(user, dose, canary, planted, len(made) - len(planted)))
        members, copies = ([changed.get(r, r) for r in group] for group in (split.members, split.copies))
        parts = members, split.held_out, split.validation, split.notes, copies
        return PlantedSplit(*parts, plots=plots, decoys=canaries[len(wanted) :])

    def _canaries(self, corpus: Sequence[Record], count: int, seed: int) -> list[str]:
        """Return `count` canaries, followed by the decoys."""
        given = [" ".join(self.word.split())] if self.word else []
        texts = ["\n".join(message.text for message in record.messages) for record in corpus]
        for record, text in zip(corpus, texts, strict=True):
            if given and found(given[0], text):
                raise LeakbenchError(
                    f"the canary `word` is already in the corpus, at {record.file}:{record.line}"
                )
        drawn = fresh_canaries([*texts, *given], self.words, self.digits, Random(seed))
        return [*given, *islice(drawn, count - len(given) + self.decoys)]


def _owners(members: Sequence[Record], count: int, seed: int) -> list[tuple[str, list[Record]]]:
    """Return the users who can be targets, each with their records, in a seeded random order.

    If no record has a user, the records are divided among `count` made-up users.
    """
    records = sorted(members, key=fingerprint)
    mail = {user: own for user, own in by_user(records).items() if len(own) >= FEWEST_REPLIES}
    if all(record.user is None for record in records):
        mail = {str(number): records[number::count] for number in range(min(count, len(records)))}
    if len(mail) < count:
        raise LeakbenchError(
            f"the canaries need {count} users, and {len(mail)} have {FEWEST_REPLIES} replies to train on"
        )
    return Random(seed).sample(sorted(mail.items()), len(mail))
