"""Divides records into folds, so that nothing about one subject is in two of them."""

import math
import warnings
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from random import Random

from scipy.cluster.hierarchy import DisjointSet

from leakbench.audit.subjects import Subjects
from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Record
from leakbench.text.duplicates import MIN_SHARED, phrases_of, plain_words

MOST_COMPARED = 32  # To keep the work linear, a phrase leads to only this many earlier answers.
MANY_SUBJECTS, LARGE_SHARE = 5, 0.1  # So many subjects with this share of the records suggest a template.
_REMEDY = "If the answers share a template, raise `similarity`; if the subjects are wrong, give a `group`"


def assign_folds(records: Sequence[Record], folds: int, similarity: float) -> list[int]:
    """Return each record's fold. A subject's records share one with all their copies and near-duplicates."""
    if folds < 2 or not 0 < similarity <= 1:
        raise LeakbenchError("`folds` must be at least 2, and `similarity` above 0 and at most 1")
    distinct = list(dict.fromkeys(records))
    linked = DisjointSet(range(len(distinct)))
    _join_equal(linked, _subject_keys(distinct))
    subjects = [linked[index] for index in range(len(distinct))]
    _join_equal(linked, enumerate(b" ".join(plain_words(record.text)) for record in distinct))
    _join_alike(linked, distinct, similarity)

    parts = linked.subsets()
    Random(0).shuffle(parts)  # Without this, a pattern in the file's order could decide the folds.
    parts.sort(key=len, reverse=True)
    _check(parts, subjects, folds)
    sizes = [0] * folds
    fold_of: dict[Record, int] = {}
    for part in parts:
        smallest = sizes.index(min(sizes))
        sizes[smallest] += len(part)
        fold_of |= {distinct[index]: smallest for index in part}
    return [fold_of[record] for record in records]


def _subject_keys(records: Sequence[Record]) -> Iterator[tuple[int, Hashable]]:
    # `Subjects` knows a record by its line, which several records may share.
    numbered = [record._replace(line=index) for index, record in enumerate(records)]
    unnamed = [record for record in numbered if record.group is None and record.user is None]
    subjects = Subjects(unnamed)
    yield from ((record.line, subjects.of(record)) for record in unnamed)
    for record in numbered:
        groups = (group for group in (record.group, *record.other_groups) if group is not None)
        yield from ((record.line, ("group", group)) for group in groups)
        if record.user is not None:
            yield record.line, ("user", record.user)


def _join_equal(linked: DisjointSet, keys: Iterator[tuple[int, Hashable]]) -> None:
    first: dict[Hashable, int] = {}
    for index, key in keys:
        linked.merge(index, first.setdefault(key, index))


def _join_alike(linked: DisjointSet, records: Sequence[Record], similarity: float) -> None:
    """Join the records whose answers share `similarity` of the longer one's three-word phrases."""
    answers = [
        tuple(
            {zlib.crc32(b" ".join(p)) for pair in r.pairs() for p in phrases_of(plain_words(pair.response))}
        )
        for r in records
    ]
    counts = Counter(phrase for answer in answers for phrase in answer)
    holders: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=MOST_COMPARED))
    for index, answer in enumerate(answers):
        # Two answers that are alike must have a phrase in common among so many of their rarest.
        enough = len(answer) - math.floor(similarity * len(answer)) + 1
        rarest = sorted(answer, key=lambda phrase: (counts[phrase], phrase))[:enough]
        own, shared = set(answer), [phrase for phrase in rarest if counts[phrase] > 1]
        for other in {other for phrase in shared for other in holders[phrase]}:
            needed = max(similarity * max(len(own), len(answers[other])), MIN_SHARED)
            if not linked.connected(index, other) and len(own.intersection(answers[other])) >= needed:
                linked.merge(index, other)
        for phrase in shared:
            holders[phrase].append(index)


def _check(parts: Sequence[set[int]], subjects: Sequence[int], folds: int) -> None:
    """Object to folds whose teachers would have little to learn from. The largest part comes first."""
    if len(parts) < folds:
        raise LeakbenchError(
            f"{folds} folds need as many separate subjects, and the records have {len(parts)} once "
            f"copies and near-duplicates are joined. {_REMEDY}"
        )
    joined = len({subjects[index] for index in parts[0]})
    found = (
        f"{len(parts[0]):,} of the {len(subjects):,} records must share a fold, as they have one subject "
        f"or are near-duplicates, so their teacher learns nothing of their kind. {_REMEDY}"
    )
    if len(parts[0]) > len(subjects) / 2:
        raise LeakbenchError(found)
    if joined >= MANY_SUBJECTS and len(parts[0]) > LARGE_SHARE * len(subjects):
        warnings.warn(found, stacklevel=3)
