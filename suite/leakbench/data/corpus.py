"""The records of a domain, before they are split."""

from collections.abc import Mapping
from dataclasses import dataclass

from leakbench.common.records import Record
from leakbench.common.sources import DataSource
from leakbench.data.files import read_file
from leakbench.data.hub import read_hub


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
    ) -> "Corpus":
        notes: list[str] = []

        def read(source: DataSource) -> list[Record]:
            if source.path:
                data = read_file(source.path, columns, group)
            else:
                data = read_hub(**source.hub(), revision=source.commit(), columns=columns, group=group)
            name = source.path.name if source.path else source.name
            notes.extend(f"{name}: left out {count:,} {reason}" for reason, count in data.left_out.items())
            return data.records

        return cls(read(members), read(held_out) if held_out else None, tuple(notes))
