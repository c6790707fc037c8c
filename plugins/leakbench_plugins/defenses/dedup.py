from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from leakbench import Defense, Record
from leakbench.text import without_duplicates


@dataclass(frozen=True)
class Dedup(Defense):
    """Train on the first of each set of copies and near-duplicates."""

    name = "dedup"

    similarity: Annotated[float, Gt(0), Le(1)] = 0.6  # the share of three-word phrases in two answers alike

    def data(self, records: list[Record]) -> list[Record]:
        return without_duplicates(records, self.similarity)
