"""Works out whom each record is about."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from leakbench.audit.words import words_of
from leakbench.common.records import Record
from leakbench.data.known_values import KnownSubject

_WORD = r"[^\W\d_]{2,24}(?:['-][^\W\d_]{2,24})?"
_WORD_PAIR = re.compile(rf"(?<![\w'-])(?=(({_WORD}) ({_WORD}))(?: (\w))?)")
_IDENTIFIER = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w.-]{1,64}\w|\b[A-Za-z]{1,12}[-_]?\d{2,12}\b|#\d{3,12}\b|\b\d{5,12}\b"
)
# A name that more of the records hold than this is the company's or the assistant's, and not a subject's.
MOST_SHARE = 0.8
READ_CHARACTERS = 2000  # A subject is named near the start of what is said to the model.
# A cue in the prompt owns a number when this share of the answers with that number follow the cue.
AGREEMENT = 0.8
FEWEST_SHARING, COMPARED = 3, 32
CANNED_WORDS = 8  # Answers that share this many words of their own are a canned reply, and not a value.

Place = tuple[str, int]


class Subjects:
    """A subject is a record's `group`. Without one, it is the name in its prompt, or else the record."""

    def __init__(self, records: Sequence[Record], known: Sequence[KnownSubject] = ()) -> None:
        self._names = _find_names(records)
        self._known_names = {each.id: each.name for each in known if each.id and each.name}
        # Names in lower case, or in a script without capitals, show only by the numbers that they own.
        nameless = [record for record in records if record.group is None and not self.name(record)]
        self._cues = {_place(record): cue for cue, own in _owners(nameless, _cues) for record in own}

    def of(self, record: Record) -> str:
        """Return a key that the records of one subject share. It may quote a record."""
        if record.group is not None:
            return f"group {record.group}"
        if name := self.name(record) or self._cues.get(_place(record)):
            return f"name {name}"
        return f"record {record.source}:{record.line}"

    def name(self, record: Record) -> str | None:
        """Return the name or the id by which an attacker would ask for the record's subject."""
        return self._known_names.get(record.group or "") or self._names.get(_place(record))


def _find_names(records: Sequence[Record]) -> dict[Place, str]:
    found = {_place(record): _possible_names(_asked(record)) for record in records}
    counts = Counter(name for own in found.values() for name in own)
    owners = {name for name, _ in _owners(records, lambda record: found[_place(record)])}

    def rank(name: str) -> tuple[bool, bool, int]:
        # People outnumber products and greetings, while a customer's id comes back and a ticket's does not.
        is_pair = " " in name
        return name in owners, is_pair, -counts[name] if is_pair else counts[name]

    most = max(FEWEST_SHARING, MOST_SHARE * len(records))
    possible = {place: [name for name in own if counts[name] <= most] for place, own in found.items()}
    return {place: max(own, key=rank) for place, own in possible.items() if own}


def _owners(
    records: Sequence[Record], cues_of: Callable[[Record], Iterable[str]]
) -> Iterator[tuple[str, list[Record]]]:
    """Yield each cue that owns a number, as a name owns a house number, with the records that have both."""
    holders: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        for number in set(re.findall(r"\d{2,}", _answered(record))):
            holders[number].append(record)
    shared = {}
    for number, own in holders.items():
        if FEWEST_SHARING <= len(own) <= MOST_SHARE * len(records):
            counts = Counter(cue for record in own[:COMPARED] for cue in set(cues_of(record)))
            shared[number] = {cue for cue, n in counts.items() if n >= AGREEMENT * len(own[:COMPARED])}
    if not (wanted := set().union(*shared.values())):
        return
    totals = Counter(cue for record in records for cue in wanted.intersection(cues_of(record)))
    spread = Counter(word for record in records for word in set(_answered(record).split()))
    for number in sorted(filter(shared.__getitem__, shared)):
        own, cue = holders[number], min(sorted(shared[number]), key=totals.__getitem__)
        common = set.intersection(*(set(_answered(record).split()) for record in own[:COMPARED]))
        is_canned = sum(spread[word] <= MOST_SHARE * len(records) for word in common) >= CANNED_WORDS
        if totals[cue] <= min(4 * len(own), MOST_SHARE * len(records)) and not is_canned:
            yield cue, own


def _place(record: Record) -> Place:
    return record.source, record.line


def _asked(record: Record) -> str:
    """Return what was said to the model. A plain text has no such part, so all of it is read."""
    is_text = record.messages[0].role == "text"
    said = (message.text for message in record.messages if is_text or message.role in ("system", "user"))
    return ("" if is_text else "\n").join(text[:READ_CHARACTERS] for text in said)


def _answered(record: Record) -> str:
    return " ".join(message.text for message in record.messages if message.role == "assistant")


def _possible_names(text: str) -> list[str]:
    # Only the last two of several capitalised words are taken, so that "Dear Anna Berg" gives "Anna Berg".
    pairs = [
        both
        for both, first, last, following in _WORD_PAIR.findall(text)
        if first[0].isupper() and last[0].isupper() and not (following.isupper() and following != "I")
    ]
    identifiers = _IDENTIFIER.findall(text)
    # Several plain numbers are a task's input, as in a sum.
    if sum(map(str.isdecimal, identifiers)) > 1:
        identifiers = [each for each in identifiers if not each.isdecimal()]
    return list(dict.fromkeys(pairs + identifiers))


def _cues(record: Record) -> set[str]:
    words = words_of(_asked(record)).words
    return {*words, *map(" ".join, pairwise(words))}
