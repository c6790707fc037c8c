"""Divides records into members, validation records and held-out records."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Record
from leakbench.data.corpus import Corpus

HELD_OUT_SHARE = 0.2
# With `records` set, no more than this many are looked at for the control.
LARGEST_CONTROL = 4096


@dataclass(frozen=True)
class Split:
    members: list[Record]
    held_out: list[Record] = field(default_factory=list)
    validation: list[Record] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    copies: list[Record] = field(default_factory=list)  # of members, trained on beside them
    key: str = ""  # set by the runner: equal keys mean the same records, victim and seed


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
