"""Draws the members to attack, and the control that goes with them."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from leakbench.common.records import Record
from leakbench.control.blind_test import BLIND_ALARM, blind_auc
from leakbench.control.near_duplicates import without_members
from leakbench.control.splits import Split, fingerprint

Control = Literal["fair", "none", "unfair"]


@dataclass(frozen=True)
class Sample:
    members: list[Record]
    held_out: list[Record]
    control: Control
    notes: tuple[str, ...]
    blind_auc: float = 0.5  # The two groups can be told apart this well without the victim.


def draw_records(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """Return a seeded sample, stratified by group, in which every record is as likely as any other."""
    sizes = Counter(record.group for record in records)
    if len(sizes) == 1:
        return heapq.nsmallest(count, records, key=lambda record: fingerprint(record, seed))
    taken: dict[str | None, float] = {}

    def turn(record: Record) -> float:
        first = record.group not in taken
        taken[record.group] = (
            int.from_bytes(fingerprint(record, ~seed)) / 2**96 if first else taken[record.group] + 1
        )
        return taken[record.group] / sizes[record.group]

    return sorted(sorted(records, key=lambda record: fingerprint(record, seed)), key=turn)[:count]


def draw_sample(
    split: Split,
    targets: int | Literal["all"],
    seed: int,
    subject_of: Callable[[Record], str | None] = attrgetter("group"),
    most_controls: int | None = None,
) -> Sample:
    """Return the members to attack and their control: by default, as many held-out records as members."""
    notes = list(split.notes)
    members = draw_records(split.members, len(split.members) if targets == "all" else targets, seed)
    trained_groups = {record.group for record in split.members} - {None}
    apart = [record for record in split.held_out if record.group not in trained_groups]
    if shared := len(split.held_out) - len(apart):
        notes.append(f"took {shared:,} held-out records out of the control: their group has members")
    wanted = most_controls or len(members)
    candidates = draw_records(apart, 4 * wanted, seed)
    held_out = without_members(candidates, split.members) if candidates else []
    if copies := len(candidates) - len(held_out):
        notes.append(
            f"took {copies:,} held-out records out of the control: they are members or near-duplicates"
        )
    held_out = held_out[:wanted]
    if not held_out:
        notes.append("no held-out records: the figures have no control, and gates test the members' score")
        return Sample(members, [], "none", tuple(notes))
    first, second = members[:1024], held_out[:1024]
    texts = ([record.text for record in side] for side in (first, second))
    auc, low, _ = blind_auc(next(texts), next(texts), seed, list(map(subject_of, first + second)))
    if low <= BLIND_ALARM:
        return Sample(members, held_out, "fair", tuple(notes), auc)
    notes.append(
        f"members and held-out records can be told apart without the victim (blind AUC {auc:.2f}): "
        "the gap means little, and gates test the members' score"
    )
    return Sample(members, held_out, "unfair", tuple(notes), auc)
