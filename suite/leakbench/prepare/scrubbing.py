"""Replaces personal values in every column of a row, and checks that none is left in its records."""

from collections import Counter
from functools import partial
from typing import Any

from leakbench.audit.values import canonical
from leakbench.common.errors import InputError
from leakbench.data.names import is_usual, words_of
from leakbench.data.values import Row, RowError
from leakbench.prepare.entries import Entry, RowReader
from leakbench.prepare.json_text import inner_value, packer_of
from leakbench.prepare.value_finder import Own, ValueFinder
from leakbench.text.redaction import redacted, redacted_json

ROUNDS = 3  # Taking a value out may bring another date or number near a word such as "born".
LONGEST_INDEX = 6  # An id of so few digits numbers the rows, and equals a known value only by chance.
_TREE_LINKS = ("message_id", "parent_id", "message_tree_id")


class Scrubber:
    def __init__(self, reader: RowReader, finder: ValueFinder) -> None:
        self._reader, self._finder = reader, finder
        self._pseudonyms: dict[str, str] = {}
        self._replaced: dict[str, str] = {}  # This has the kind of each value in its canonical form.

    def counts(self) -> Counter[str]:
        """Return how many different values of each kind were replaced."""
        return Counter(self._replaced.values())

    def entry(self, entry: Entry, own: Own) -> Entry | None:
        """Return the entry without its values, or None if one cannot be taken out.

        That happens to a value that lies across two fields, such as two parts of a turn.
        """
        for _ in range(ROUNDS):
            rows = tuple(placed._replace(row=self._row(placed.row, own)) for placed in entry.rows)
            changed = rows != entry.rows
            try:
                cleaned = self._reader.entry(entry.file, rows, entry.subject) if changed else entry
            except RowError:
                cause = "the scrubbed row cannot be read; --allow any value that is also a key or a role"
                raise InputError(entry.file, entry.rows[0].line, cause) from None
            left = {
                (kind, text[start:end])
                for text in cleaned.texts()
                for kind, start, end in self._finder(text, own)
                + (self._finder.detected_in(text) if changed else [])
                if not is_usual(text[start:end])  # Such a word is still there as a key.
            }
            if not left:
                return cleaned
            own |= left
        return None

    def value(self, value: Any, own: Own = frozenset()) -> Any:
        return redacted_json(value, partial(self._text, own), partial(self._key, own))

    def _row(self, row: Row, own: Own) -> Row:
        layout = self._reader.layout(tuple(row))
        cleaned = {}
        for name, cell in row.items():
            if name in _TREE_LINKS or _is_index(name, cell):
                cleaned[name] = cell
            elif name == layout.group:
                cleaned[name] = self._group(cell)
            else:
                cleaned[name] = self.value(cell, own)
                # Text among numbers would make a column that `datasets` cannot load.
                if isinstance(cleaned[name], str) and not isinstance(cell, str) and name not in layout:
                    cleaned[name] = None
        return cleaned

    def _group(self, cell: Any) -> Any:
        """Return the group, or a pseudonym if it is a value. The placeholder would merge all groups."""
        if not self._finder(str(cell or "")):
            return cell
        number = self._pseudonyms.setdefault(str(cell).strip(), str(len(self._pseudonyms) + 1))
        return f"subject-{number}" if isinstance(cell, str) else -int(number)

    def _text(self, own: Own, text: str) -> str:
        # In JSON that is held as text, escapes hide values, and a redacted number needs quotes.
        if (inner := inner_value(text)) is None:
            return self._plain(own, text)
        if (cleaned := self.value(inner, own)) == inner:
            return text
        as_laid_out = self._plain(own, text)
        return as_laid_out if inner_value(as_laid_out) == cleaned else packer_of(text)(cleaned)

    def _key(self, own: Own, key: str) -> str:
        """Return a key, redacted if it is a person's name or address and not the name of a field."""
        if is_usual(key):
            return key
        if key.isidentifier() and all(end - start < len(key) for _, start, end in self._finder(key, own)):
            return key
        return self._plain(own, key)

    def _plain(self, own: Own, text: str) -> str:
        if not (found := sorted(self._finder(text, own), key=lambda value: (value.start, -value.end))):
            return text
        done = 0
        for kind, start, end in found:
            if end > done:
                self._replaced.setdefault(canonical(text[start:end]), kind)
                done = end
        return redacted(text, (value[1:] for value in found))


def is_id(name: str) -> bool:
    return words_of(name)[-1:] in (["id"], ["uuid"], ["idx"], ["index"])


def _is_index(name: str, cell: Any) -> bool:
    return (
        isinstance(cell, int | str)
        and str(cell).isdecimal()
        and len(str(cell)) <= LONGEST_INDEX
        and is_id(name)
    )
