"""What the public data sets share."""

import os
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from leakbench import Corpus, DataSource, Domain


class PublicDomain(Domain):
    # For the members, and for a test set if there is one: the file under LEAKBENCH_DATA, and the hub's name.
    places: ClassVar[dict[str, str]]

    def sources(self) -> list[DataSource]:
        if folder := os.environ.get("LEAKBENCH_DATA"):
            return [DataSource.find(name, Path(folder).expanduser()) for name in self.places]
        return [DataSource(name) for name in self.places.values()]

    def load(self) -> Corpus:
        members, *test = self.sources()
        return replace(Corpus.read(members, test[0] if test else None), resplit=True)
