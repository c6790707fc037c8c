"""The `data` command, and the options that say how a data file is read."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leakbench.common.errors import LeakbenchError
from leakbench.common.sources import DataSource, ModelSource
from leakbench.data.corpus import read_source
from leakbench.data.summary import summary
from leakbench.data.token_ids import IdReader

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


def _id_reader(model: str) -> IdReader:
    from leakbench.models.loading import Weights

    return IdReader(Weights.at(ModelSource.find(model, Path.cwd())).tokenizer())


@app.command()
def data(
    file: Annotated[str, Argument(help="A file, a folder or a quoted pattern of shards, or hf://NAME.")],
    column: Columns = None,
    group: Annotated[str | None, Option(help="A column, such as a user id, to group records by.")] = None,
    encoding: Encoding = None,
    tokenizer: Annotated[
        str | None, Option(help="The model whose tokenizer reads rows of input_ids.")
    ] = None,
) -> None:
    """Show the pairs that are read from a file, as JSON lines, and summarise them on standard error."""
    id_reader = _id_reader(tokenizer) if tokenizer else None
    dataset = read_source(
        DataSource.find(file, Path.cwd()), parse_columns(column), group, encoding, id_reader
    )
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for record in dataset.records:
        for pair in record.pairs():
            row: dict[str, object] = {"instruction": pair.instruction, "response": pair.response}
            if reasoning := record.messages[pair.turn].reasoning:
                row["reasoning"] = reasoning
            if pair.history:
                row["context"] = [{"role": turn.role, "content": turn.text} for turn in pair.history]
            # JSON is UTF-8, whatever the locale.
            sys.stdout.buffer.write(encode(row).encode() + b"\n")
    sys.stdout.buffer.flush()
    print(*summary(dataset), *dataset.notes(), sep="\n", file=sys.stderr)
