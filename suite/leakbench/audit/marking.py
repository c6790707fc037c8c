"""Shows where a finding is: the lines that hold it, and its marks in a text."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import PurePath

from leakbench.audit.values import Search
from leakbench.common.records import Record
from leakbench.text.personal_values import find_values
from leakbench.text.segmentation import words
from leakbench.text.street_addresses import street_addresses
from leakbench.text.verbatim import Span

NEAR_SHARE = 0.6  # Texts that share less of their words are no near copies.
CONTEXT = 160  # An excerpt keeps this many characters on each side of its marks.

Pieces = list[tuple[str, bool]]  # Each piece of a text comes with whether it is marked.


def places(records: Iterable[Record]) -> list[tuple[str, int]]:
    """Return every line that holds one of the records, those of repeated rows too."""
    return sorted({(PurePath(source).name, line) for record in records for source, line in record.places})


def pieces(text: str, spans: Iterable[Span]) -> Pieces:
    edges = [0]
    for start, end in sorted(spans):
        if len(edges) > 1 and not text[edges[-1] : start].strip():
            edges[-1] = max(edges[-1], end)
        else:
            edges += [start, end]
    edges.append(len(text))
    return [(text[edges[i] : edges[i + 1]], i % 2 == 1) for i in range(len(edges) - 1)]


def excerpt(text: str, spans: Iterable[Span]) -> Pieces:
    """Return the marked pieces with a little of the text around them."""
    return [
        (piece if marked or len(piece) <= 2 * CONTEXT else f"{piece[:CONTEXT]} … {piece[-CONTEXT:]}", marked)
        for piece, marked in pieces(text, spans)
    ]


def occurrences(text: str, values: Iterable[str]) -> list[Span]:
    """Return where the text has the values, however they are spaced."""
    return [(start, end) for _, start, end in Search(values)(text)]


def personal_values(text: str, patterns: Iterable[str] = ()) -> list[str]:
    spans = [(start, end) for _, start, end in find_values(text, list(patterns))]
    return [text[start:end] for start, end in (*spans, *street_addresses(text))]


def near_copy(text: str, other: str) -> Iterator[Span]:
    """Yield the runs of words that the texts share, if those are most of the shorter one."""
    own = words(text)
    ours, theirs = ([word.strip().casefold() for word in side] for side in (own, words(other)))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    if sum(block.size for block in blocks) >= NEAR_SHARE * max(min(len(ours), len(theirs)), 4):
        ends = [0, *accumulate(map(len, own))]
        for first, _, size in blocks[:-1]:
            yield ends[first], ends[first] + len(text[ends[first] : ends[first + size]].rstrip())
