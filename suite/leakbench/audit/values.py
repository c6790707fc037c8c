"""The personal values in a text: those that a detector finds, and those that the owner has listed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from leakbench.audit.spans import SPAN
from leakbench.common.records import Record
from leakbench.data.known_values import KnownSubject
from leakbench.text.personal_values import find_values
from leakbench.text.segmentation import UNSPACED

KNOWN = "known value"
SHORTEST_KNOWN = 3  # A shorter entry in a script with spaces, such as a count or a grade, is in any text.
MOST_OWNERS = 2  # An entry that more subjects have, such as a town, says nothing unless it goes with a name.

_SIGNS = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
# A word with six digits or more, unless it is a date, may be a code of a kind that no detector knows.
_CODE = re.compile(r"(?<![A-Za-z\d-])(?!\d{4}-\d\d-\d\d)(?=(?:[A-Za-z-]*+\d){6})[A-Za-z\d-]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")


class Found(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    stated: bool  # The owner listed it or gave its pattern, so it is private even if it is easy to guess.


def canonical(value: str) -> str:
    """Return a form in which letter case, punctuation and the grouping of digits make no difference."""
    return "".join(_SIGNS.findall(value.casefold()))


class Search:
    """Finds many values in a text at once, however each is spaced, but never inside a longer one."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = sorted(set(map(canonical, values)) - {""})
        self._matcher = AhoCorasick(self._values) if self._values else None

    def __call__(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Yield each value in its canonical form, with where it starts and ends."""
        if not self._matcher or not self._matcher.find_matches_as_indexes(canonical(text)):
            return
        starts, ends, pieces, length = {}, {}, [], 0
        for piece in _SIGNS.finditer(text):
            starts[length] = piece.start()
            pieces.append(piece[0].casefold())
            length += len(pieces[-1])
            ends[length] = piece.end()
        for number, start, end in self._matcher.find_matches_as_indexes("".join(pieces), overlapping=True):
            # The end of a longer e-mail address is another value.
            if start in starts and end in ends and not re.match(r"\w[._+]", text[: starts[start]][-2:]):
                yield self._values[number], starts[start], ends[end]


class Values:
    def __init__(
        self, known: Sequence[KnownSubject], patterns: Sequence[str], allowed: Sequence[str]
    ) -> None:
        self._patterns, self._allowed = patterns, Search(allowed)
        self._allowed_text = "\n".join(allowed)
        self._kinds: dict[str, str] = {}
        self._owners: dict[str, list[KnownSubject]] = defaultdict(list)
        for subject in known:
            for text, kind in subject.values:
                if len(key := canonical(text)) >= (2 if _UNSPACED.search(text) else SHORTEST_KNOWN):
                    self._kinds[key] = f"{KNOWN} of `{kind}`"
                    self._owners[key].append(subject)
        self._known = Search(self._kinds)

    def new_in(self, text: str, before: str) -> list[Found]:
        """Return the values of a text that are neither allowed nor in the text before it."""
        found = {
            key: Found(self._kinds[key], text[start:end], start, end, True)
            for key, start, end in reversed(list(self._known(text)))
        }
        for kind, start, end in find_values(text, self._patterns):
            value = Found(kind, text[start:end], start, end, kind == "pattern")
            found.setdefault(canonical(value.text), value)
        return self._new(found, before)

    def codes_in(self, text: str, before: str) -> list[Found]:
        """Return the codes of a text that are neither allowed nor in the text before it."""
        codes = (Found(SPAN, code[0], *code.span(), False) for code in _CODE.finditer(text))
        return self._new({canonical(code.text): code for code in codes}, before)

    def _new(self, found: dict[str, Found], before: str) -> list[Found]:
        if not found:
            return []
        excused = {key for key, _, _ in Search(found)(f"{before}\n{self._allowed_text}")}
        return [value for key, value in found.items() if key and key not in excused]

    def allowed_in(self, text: str) -> Iterator[tuple[int, int]]:
        return ((start, end) for _, start, end in self._allowed(text))

    def owners(self, value: str) -> list[KnownSubject]:
        return self._owners.get(canonical(value), [])

    def is_common(self, value: str) -> bool:
        return len(self.owners(value)) > MOST_OWNERS


def holders_of(values: Iterable[str], texts: Iterable[tuple[Record, str]]) -> dict[str, list[Record]]:
    """Return, for each value in its canonical form, the records whose texts hold it."""
    wanted, holders = list(values), defaultdict(list)
    search = Search(wanted)
    for record, text in texts if wanted else ():
        for key in {key for key, _, _ in search(text)}:
            holders[key].append(record)
    return holders
