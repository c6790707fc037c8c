from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from leakbench import Defense, Record
from leakbench.text import SIMILARITY, without_duplicates


@dataclass(frozen=True)
class Dedup(Defense):
    """Train on the first of each set of copies and near-duplicates."""

    name = "dedup"

    # Two answers are near-duplicates if they have this share of the longer one's three-word phrases in
    # common.
    similarity: Annotated[float, Gt(0), Le(1)] = SIMILARITY

    def data(self, records: list[Record]) -> list[Record]:
        return without_duplicates(records, self.similarity)
