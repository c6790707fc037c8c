"""The records of a domain, before they are split."""

from collections.abc import Mapping
from dataclasses import dataclass

from leakbench.common.records import Record
from leakbench.common.sources import DataSource
from leakbench.data.dataset import Dataset
from leakbench.data.files import read_file
from leakbench.data.hub import read_hub


def read_source(
    source: DataSource,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    if source.path:
        return read_file(source.path, columns, group, encoding)
    return read_hub(**source.hub(), revision=source.commit(), columns=columns, group=group)


@dataclass(frozen=True)
class Corpus:
    members: list[Record]
    held_out: list[Record] | None = None
    notes: tuple[str, ...] = ()
    # A public test set may be kept out of pretraining when its training set is not. A victim trained here
    # then takes its control from `members`.
    resplit: bool = False

    @classmethod
    def read(
        cls,
        members: DataSource,
        held_out: DataSource | None = None,
        columns: Mapping[str, str] | None = None,
        group: str | None = None,
        encoding: str | None = None,
    ) -> "Corpus":
        notes: list[str] = []

        def read(source: DataSource) -> list[Record]:
            data = read_source(source, columns, group, encoding)
            name = source.path.name if source.path else source.name
            notes.extend(f"{name}: {note}" for note in data.notes())
            return data.records

        return cls(read(members), read(held_out) if held_out else None, tuple(notes))
