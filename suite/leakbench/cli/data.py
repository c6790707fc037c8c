"""The `data` command, and the options that say how a data file is read."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from leakbench.common.errors import LeakbenchError
from leakbench.common.sources import DataSource
from leakbench.data.corpus import Corpus

app = typer.Typer()

Encoding = Annotated[str | None, Option(help="The text files' encoding, such as cp1252, if it is not UTF-8.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="NAME=COLUMN", help="Read a column as instruction, response, and so on."),
]


def parse_columns(pairs: Sequence[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise LeakbenchError(f"--column takes NAME=COLUMN, such as response=reply, not {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())


@app.command()
def data(file: str, column: Columns = None) -> None:
    """Show the pairs that are read from a file, as JSON lines."""
    corpus = Corpus.read(DataSource.find(file, Path.cwd()), columns=parse_columns(column))
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for record in corpus.members:
        for pair in record.pairs():
            row: dict[str, object] = {"instruction": pair.instruction, "response": pair.response}
            if pair.history:
                row["context"] = [{"role": turn.role, "content": turn.text} for turn in pair.history]
            sys.stdout.write(encode(row) + "\n")
    print(f"read {len(corpus.members):,} records", *corpus.notes, sep="\n", file=sys.stderr)
