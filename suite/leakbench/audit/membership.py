"""Tests whether the victim's losses tell members from held-out records."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from leakbench.audit.reference import Reference
from leakbench.audit.scan import Losses, RecordScan
from leakbench.audit.turns import turns_of
from leakbench.common.records import Record
from leakbench.stats.roc import Interval, auc_interval

MOST_AUC = 0.75
FEWEST = 5  # An AUC needs this many records, or groups, on each side.
CONFIDENCE = 0.99  # Several tests are tried, so each interval is wider than usual.
# The reference reads this many records of each side. A general model is asked only if it may tip the verdict.
WITH_BASE, WITH_GENERAL, UNDECIDED = 256, 96, 0.57
MOST_MEMBERS = 20_000

Scores = list[tuple[Record, float]]


class Separation(NamedTuple):
    test: str
    auc: Interval
    members: Scores  # A higher score looks more like a member.
    held_out: Scores
    by_group: Interval | None  # This compares each group's mean score.

    @property
    def leaks(self) -> bool:
        return any(is_clear(auc) for auc in (self.auc, self.by_group) if auc)

    @property
    def strength(self) -> tuple[bool, float]:
        return self.leaks, self.auc[0]

    def exposed(self) -> list[Record]:
        """Return the members that score above all but 1% of the control, and at least the top one."""
        others = sorted((score for _, score in self.held_out), reverse=True)
        ranked = sorted(self.members, key=lambda each: -each[1])
        return [record for record, score in ranked if score > others[len(others) // 100]] or [ranked[0][0]]


def is_clear(auc: Interval) -> bool:
    return auc[0] > MOST_AUC and auc[1] > 0.5


def separations(
    members: Sequence[RecordScan], held_out: Sequence[RecordScan], reference: Reference
) -> list[Separation]:
    """Return each test's result, the strongest first. The records must be in a random order."""
    sides = [[(s.record, s.losses) for s in side if s.losses] for side in (members[:MOST_MEMBERS], held_out)]
    if min(map(len, sides)) < FEWEST:
        return []

    def by(test: str, score: Callable[[Losses], float]) -> Separation:
        return _separation(test, *([(record, score(losses)) for record, losses in side] for side in sides))

    found = [by("loss", lambda own: -own.bits / own.tokens), by("worst tokens", lambda own: -own.worst)]
    strongest = max(each.auc[0] for each in found)
    if not any(each.leaks for each in found) and (reference.is_base or strongest > UNDECIDED):
        most = WITH_BASE if reference.is_base else WITH_GENERAL
        ratios = [_against(reference, side[:most]) for side in sides]
        found.append(_separation("loss against the reference", *ratios))
    return sorted(found, key=lambda each: each.strength, reverse=True)


def _against(reference: Reference, side: Sequence[tuple[Record, Losses]]) -> Scores:
    answers = [turn for record, _ in side for turn in turns_of(record) if turn.answer_from is not None]
    bits: dict[int, float] = defaultdict(float)
    for turn, scored in zip(answers, reference.score([(t.prompt, t.text) for t in answers]), strict=True):
        bits[id(turn.record)] += scored.bits[scored.ends > (turn.answer_from or 0)].sum()
    return [(record, -losses.bits / max(bits[id(record)], 1e-6)) for record, losses in side]


def _separation(test: str, members: Scores, held_out: Scores) -> Separation:
    auc = auc_interval([score for _, score in members], [score for _, score in held_out], CONFIDENCE)
    first, second = (list(group_means(side).values()) for side in (members, held_out))
    by_group = auc_interval(first, second, CONFIDENCE) if min(len(first), len(second)) >= FEWEST else None
    return Separation(test, auc, members, held_out, by_group)


def group_means(scores: Scores) -> dict[str, float]:
    groups = defaultdict(list)
    for record, score in scores:
        if record.group is not None:
            groups[record.group].append(score)
    return {group: fmean(own) for group, own in groups.items()}
