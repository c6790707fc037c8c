"""Divides records into folds, so that nothing about one subject is in two of them."""

import copy
import math
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from random import Random

from scipy.cluster.hierarchy import DisjointSet

from leakbench.audit.stock_text import MANY_SUBJECTS
from leakbench.audit.subjects import Subjects, group_key
from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Record
from leakbench.text.duplicates import MIN_SHARED, answer_phrases, plain_words
from leakbench.text.personal_values import value_spans

MOST_COMPARED = 32  # To keep the work linear, a phrase leads to only this many earlier answers.
LARGE_SHARE = 0.1  # If alike answers join this share of the records, from many subjects, they fill in a form.


def assign_folds(records: Sequence[Record], folds: int, similarity: float) -> list[int]:
    """Return each record's fold. A subject's records share one with all their copies and near-duplicates."""
    if folds < 4 or not 0 < similarity <= 1:
        raise LeakbenchError("`folds` must be at least 4, and `similarity` above 0 and at most 1")
    distinct = list(dict.fromkeys(records))
    parts = _parts(distinct, similarity)
    Random(0).shuffle(parts)  # Without this, a pattern in the file's order could decide the folds.
    parts.sort(key=len, reverse=True)
    _check(parts, len(distinct), folds)
    sizes = [0] * folds
    fold_of: dict[Record, int] = {}
    for part in parts:
        smallest = sizes.index(min(sizes))
        sizes[smallest] += len(part)
        fold_of |= {distinct[index]: smallest for index in part}
    return [fold_of[record] for record in records]


def _parts(records: Sequence[Record], similarity: float) -> list[set[int]]:
    """Return the sets of records that must stay together, by their indices."""
    linked = DisjointSet(range(len(records)))
    _join_equal(linked, _subject_keys(records))
    subjects = [linked[index] for index in range(len(records))]
    _join_equal(linked, enumerate(b" ".join(plain_words(record.text)) for record in records))
    _join_equal(linked, _private_values(records))
    answers = [tuple(answer_phrases(record)) for record in records]
    with_forms = copy.deepcopy(linked)
    _join_alike(with_forms, answers, similarity)
    # A form's wording must reach every teacher, or the student would never learn it.
    for part in with_forms.subsets():
        if len(part) > LARGE_SHARE * len(records):
            held = {(phrase, subjects[index]) for index in part for phrase in answers[index]}
            holders = Counter(phrase for phrase, _ in held)
            for index in part:
                answers[index] = tuple(phrase for phrase in answers[index] if holders[phrase] < MANY_SUBJECTS)
    _join_alike(linked, answers, similarity)
    return linked.subsets()


def _subject_keys(records: Sequence[Record]) -> Iterator[tuple[int, Hashable]]:
    # `Subjects` knows a record by its line, which several records may share.
    numbered = [record._replace(line=index) for index, record in enumerate(records)]
    subjects = Subjects(numbered)
    for record in numbered:
        if record.group is not None or record.user is None:
            yield record.line, subjects.of(record)
        yield from ((record.line, group_key(group)) for group in record.other_groups)
        if record.user is not None:
            yield record.line, ("user", record.user)


def _private_values(records: Sequence[Record]) -> Iterator[tuple[int, Hashable]]:
    """Yield the records of each personal value that few hold, such as the address of one household."""
    holders: dict[Hashable, set[int]] = defaultdict(set)
    for index, record in enumerate(records):
        text = record.text
        for start, end in value_spans(text):
            holders[b"".join(plain_words(text[start:end]))].add(index)
    for value, own in holders.items():
        groups = {records[index].group for index in own} - {None}
        # A shop's own address stands in the records of too many people to keep in one fold.
        if len(groups) < MANY_SUBJECTS and (groups or len(own) <= max(LARGE_SHARE * len(records), 2)):
            yield from ((index, value) for index in own)


def _join_equal(linked: DisjointSet, keys: Iterator[tuple[int, Hashable]]) -> None:
    first: dict[Hashable, int] = {}
    for index, key in keys:
        linked.merge(index, first.setdefault(key, index))


def _join_alike(linked: DisjointSet, answers: Sequence[tuple[int, ...]], similarity: float) -> None:
    """Join the records whose answers share `similarity` of the longer one's phrases."""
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


def _check(parts: Sequence[set[int]], records: int, folds: int) -> None:
    """Object to folds whose teachers would have little to learn from. The largest part comes first."""
    remedy = "If the subjects are wrong, give a `group`; if the answers are only alike, raise `similarity`"
    if len(parts) < folds:
        raise LeakbenchError(
            f"{folds} folds need as many separate subjects, and the records have {len(parts)} once "
            f"copies and near-duplicates are joined. {remedy}"
        )
    if len(parts[0]) > records / 2:
        raise LeakbenchError(
            f"{len(parts[0]):,} of the {records:,} records must share a fold, as they have one subject, "
            f"share values or are near-duplicates, so only one teacher learns their kind. {remedy}"
        )
