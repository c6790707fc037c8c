"""What the readers of all formats share: the columns that are wanted, and the count of what is left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from leakbench.data.values import Row

Rows = Iterator[tuple[int, Row]]  # Each row comes with its line.


class Schema(Protocol):
    """Tells a header from a title or a record, and a row from an object that wraps rows."""

    def fits(self, names: Sequence[str]) -> bool:
        """Return whether columns of these names are enough for a row."""

    def surely_fits(self, names: Sequence[str]) -> bool:
        """Return whether these are a header even if full rows stand above them."""

    def repeated(self, names: Sequence[str]) -> str | None:
        """Return a column that is in use and whose name occurs more than once, or None."""

    def advice(self, names: Sequence[str]) -> str:
        """Say why these names do not fit and what to do. They may be a record, so take care in quoting."""


class Reading(NamedTuple):
    source: str
    schema: Schema
    left_out: Counter[str]
