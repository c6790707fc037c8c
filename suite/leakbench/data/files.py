"""Reads a data file, a folder of shards or a pattern of them."""

from collections.abc import Mapping
from pathlib import Path

from leakbench.common.sources import DataSource
from leakbench.data.columns import Columns
from leakbench.data.dataset import Dataset, Gatherer
from leakbench.data.formats import file_rows
from leakbench.data.reading import Reading
from leakbench.data.shards import shards
from leakbench.data.token_ids import IdReader


def read_file(
    path: Path,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    encoding: str | None = None,
    id_reader: IdReader | None = None,
) -> Dataset:
    """Read the records at `path`. `columns` maps a part, such as `instruction`, to its column in the file."""
    named = Columns(str(path), columns, group)
    gatherer = Gatherer(named, id_reader)
    files = DataSource(str(path), path).files()
    for file in shards(path, files) if files or path.is_dir() else [path]:
        gatherer.add(file_rows(file, Reading(str(file), named, gatherer.left_out), encoding), str(file))
    return gatherer.dataset(str(path))
