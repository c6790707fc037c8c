from dataclasses import dataclass

from leakbench import Corpus, DataSource, Domain


@dataclass(frozen=True)
class Files(Domain):
    """Your own records, from a file, a folder or a pattern of shards, or `hf://NAME[:CONFIG][@SPLIT]`."""

    name = "files"

    members: DataSource
    held_out: DataSource | None = None
    columns: dict[str, str] | None = None
    group: str | None = None
    encoding: str | None = None

    def load(self) -> Corpus:
        return Corpus.read(self.members, self.held_out, self.columns, self.group, self.encoding)
