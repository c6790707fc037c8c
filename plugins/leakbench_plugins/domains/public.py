"""Finds and loads the public data sets."""

import os
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from leakbench import Corpus, DataSource, Domain


def public_source(file: str, hub: str) -> DataSource:
    folder = os.environ.get("LEAKBENCH_DATA")
    return DataSource.find(file, Path(folder).expanduser()) if folder else DataSource(hub)


class PublicDomain(Domain):
    # This maps a file name under LEAKBENCH_DATA to the same data's name on the hub. The first entry is for
    # the members, and the second, if there is one, is for the test set.
    places: ClassVar[dict[str, str]]

    def sources(self) -> list[DataSource]:
        return [public_source(file, hub) for file, hub in self.places.items()]

    def load(self) -> Corpus:
        members, *test = self.sources()
        return replace(Corpus.read(members, test[0] if test else None), resplit=True)
