"""Reads data sets from the Hugging Face hub."""

from collections.abc import Mapping

from leakbench.common.errors import InputError
from leakbench.data.arrow_rows import BATCH_ROWS, arrow_rows
from leakbench.data.columns import Columns
from leakbench.data.dataset import Dataset, Gatherer
from leakbench.data.token_ids import IdReader


def read_hub(
    name: str,
    *,
    config: str | None = None,
    split: str = "train",
    revision: str | None = None,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    id_reader: IdReader | None = None,
) -> Dataset:
    """Read one split of a data set. From version 4 on, `datasets` refuses any that needs its own code."""
    import datasets

    source = f"hf://{name}{f':{config}' if config else ''}@{split}"
    gatherer = Gatherer(Columns(source, columns, group), id_reader)
    try:
        table = datasets.load_dataset(name, config, split=split, revision=revision)
    except datasets.exceptions.DatasetGenerationError:
        # The original error is hidden, because it comes from a parser and may quote a record.
        cause = "one of its files is broken; `leakbench data FILE` on that file names the row"
        raise InputError(source, None, cause) from None
    except Exception as error:  # Hub, network and library errors share no narrower base class.
        raise InputError(source, None, f"cannot be loaded: {error}") from None
    gatherer.add(arrow_rows(table.with_format("arrow").iter(BATCH_ROWS), source), source)
    return gatherer.dataset(source)
