from dataclasses import dataclass
from typing import Any

from leakbench import Corpus, DataSource, Domain, ModelSource, Weights


@dataclass(frozen=True)
class Files(Domain):
    """Your own records, from a file, a folder or a pattern of shards, or `hf://NAME[:CONFIG][@SPLIT]`."""

    name = "files"

    members: DataSource
    held_out: DataSource | None = None
    columns: dict[str, str] | None = None
    group: str | None = None
    encoding: str | None = None
    tokenizer: ModelSource | None = None  # This reads rows of token ids. The default is a checkpoint's own.

    def load(self) -> Corpus:
        return self.decoded(Weights.at(self.tokenizer).tokenizer() if self.tokenizer else None)

    def decoded(self, tokenizer: Any) -> Corpus:
        return Corpus.read(self.members, self.held_out, self.columns, self.group, self.encoding, tokenizer)
