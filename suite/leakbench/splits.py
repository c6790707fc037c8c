"""Divides records into members, validation and control, and draws the targets."""

import hashlib
import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import Literal

from leakbench.control import BLIND_ALARM, blind_auc, without_members
from leakbench.data import read_file, read_hub
from leakbench.errors import LeakbenchError
from leakbench.records import Record
from leakbench.sources import DataSource

HELD_OUT_SHARE = 0.2
# With `records` set, no more than this many are looked at for the control.
LARGEST_CONTROL = 4096

Control = Literal["fair", "none", "unfair"]


@dataclass(frozen=True)
class Corpus:
    members: list[Record]
    held_out: list[Record] | None = None
    notes: tuple[str, ...] = ()
    # A public test set may be kept out of pretraining when its training set is not. A victim trained here
    # then takes its control from `members`.
    resplit: bool = False

    @classmethod
    def read(
        cls,
        members: DataSource,
        held_out: DataSource | None = None,
        columns: Mapping[str, str] | None = None,
        group: str | None = None,
    ) -> "Corpus":
        notes: list[str] = []

        def read(source: DataSource) -> list[Record]:
            if source.path:
                data = read_file(source.path, columns, group)
            else:
                data = read_hub(**source.hub(), revision=source.commit(), columns=columns, group=group)
            name = source.path.name if source.path else source.name
            notes.extend(f"{name}: left out {count:,} {reason}" for reason, count in data.left_out.items())
            return data.records

        return cls(read(members), read(held_out) if held_out else None, tuple(notes))


@dataclass(frozen=True)
class Split:
    members: list[Record]
    held_out: list[Record] = field(default_factory=list)
    validation: list[Record] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    copies: list[Record] = field(default_factory=list)  # of members, trained on beside them
    key: str = ""  # set by the runner: equal keys mean the same records, victim and seed


@dataclass(frozen=True)
class Sample:
    members: list[Record]
    held_out: list[Record]
    control: Control
    notes: tuple[str, ...]


def fingerprint(record: Record, seed: int = 0) -> bytes:
    """Stable under any order of the file, and unknown to anyone without the whole record."""
    text = "\0".join([str(seed), *(message.text for message in record.messages)])
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).digest()


def _groups(records: Iterable[Record], seed: int) -> list[list[Record]]:
    groups: dict[bytes, list[Record]] = {}
    for record in records:
        key = (
            fingerprint(record, seed)
            if record.group is None
            else Random(f"{seed}/{record.group}").randbytes(12)
        )
        groups.setdefault(key, []).append(record)
    return [sorted(groups[key], key=fingerprint) for key in sorted(groups)]


def _take(groups: Iterator[list[Record]], count: int) -> list[Record]:
    """Whole groups, until there are `count` records."""
    taken: list[Record] = []
    while len(taken) < count and (group := next(groups, None)):
        taken += group
    return taken


def split_for_training(
    corpus: Corpus, seed: int, records: int | None, validation_share: float, fits: Callable[[Record], bool]
) -> Split:
    """The result does not depend on how many targets are drawn, so that one victim serves them all."""
    notes, too_long = list(corpus.notes), 0

    def fitting(pool: Iterable[Record]) -> Iterator[list[Record]]:
        nonlocal too_long
        for group in _groups(pool, seed):
            kept = list(filter(fits, group))
            too_long += len(group) - len(kept)
            if kept:
                yield kept

    given = None if corpus.resplit else corpus.held_out
    spare = math.ceil(records * validation_share / (1 - validation_share)) if records else 0
    groups = list(islice(fitting(corpus.members), records + spare + LARGEST_CONTROL if records else None))
    total = sum(map(len, groups))
    if total < (records or 1):
        raise LeakbenchError(
            f"{records or 'some'} records are needed, and {total} fit ({too_long} are too long)"
        )
    rest = iter(groups)
    if records and total >= records + spare + (given is None):
        members, validation = _take(rest, records)[:records], _take(rest, spare)
        held_out = _take(rest, total)
    else:
        held_out = _take(rest, math.ceil(total * HELD_OUT_SHARE) if given is None else 0)
        validation = _take(rest, math.ceil((total - len(held_out)) * validation_share))
        members = _take(rest, total)[:records]
        if records and len(members) < records:
            notes.append(f"trained on {len(members)} records, not {records}: the others validate or control")
    if given is not None:
        held_out = _take(fitting(given), max(LARGEST_CONTROL, len(members)))
    if not members or (validation_share and not validation):
        raise LeakbenchError(f"{total} records in {len(groups)} groups are too few to split for training")
    if too_long:
        notes.append(f"passed over {too_long:,} records that are too long to train on")
    return Split(members, held_out, validation, tuple(notes))


def draw_records(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """A seeded sample in which each group has its share, so that every record is as likely as any other."""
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


def draw_sample(split: Split, targets: int | Literal["all"], seed: int) -> Sample:
    notes = list(split.notes)
    members = draw_records(split.members, len(split.members) if targets == "all" else targets, seed)
    trained_groups = {record.group for record in split.members} - {None}
    apart = [record for record in split.held_out if record.group not in trained_groups]
    if shared := len(split.held_out) - len(apart):
        notes.append(f"took {shared:,} held-out records out of the control: their group has members")
    candidates = draw_records(apart, 4 * len(members), seed)
    held_out = without_members(candidates, split.members) if candidates else []
    if copies := len(candidates) - len(held_out):
        notes.append(
            f"took {copies:,} held-out records out of the control: they are members or near-duplicates"
        )
    held_out = held_out[: len(members)]
    if not held_out:
        notes.append("no held-out records: the figures have no control, and gates test the members' score")
        return Sample(members, [], "none", tuple(notes))
    texts = ([record.text for record in group[:1024]] for group in (members, held_out))
    auc, low, _ = blind_auc(next(texts), next(texts), seed)
    if low <= BLIND_ALARM:
        return Sample(members, held_out, "fair", tuple(notes))
    notes.append(
        f"members and held-out records can be told apart without the victim (blind AUC {auc:.2f}): "
        "the gap means little, and gates test the members' score"
    )
    return Sample(members, held_out, "unfair", tuple(notes))
