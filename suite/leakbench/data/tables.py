"""Finds the header of a table, and names the cells below it."""

from collections.abc import Iterable, Sequence

from leakbench.common.errors import InputError
from leakbench.data.reading import Reading, Rows, Schema

HEADER_WITHIN = 20  # The header must be within this many lines of the top.
Table = list[list[str]]


def header_at(top: Table, schema: Schema) -> int | None:
    """Return the index of the first row that names the wanted columns, or None."""
    for index, cells in enumerate(top):
        # One known name under a full row is more likely a cell that says "text" than a header.
        if schema.surely_fits(cells) or (
            schema.fits(cells) and all(filled(title) < 2 for title in top[:index])
        ):
            return index
    return None


def no_header(top: Table, reading: Reading) -> InputError:
    """Return an error about the first row with several cells, since a title has only one."""
    index = max(range(len(top)), key=lambda index: min(filled(top[index]), 2))
    return InputError(reading.source, index + 1, reading.schema.advice(top[index]))


def named_rows(top: Table, body: Iterable[tuple[int, list[str]]], reading: Reading, remedy: str) -> Rows:
    """Yield the rows of `body`. The header is the last row of `top`."""
    source, schema, left_out = reading
    *titles, header = top
    left_out["lines above the header"] += sum(filled(title) > 0 for title in titles)
    if repeated := schema.repeated(header):
        raise InputError(source, len(top), f"two columns are named `{repeated}`; rename one")
    # Columns that share a name, or have none, must not hide each other's text.
    first = {name: index for index, name in reversed([*enumerate(header)])}
    names = [name if first[name] == index else f"column {index + 1}" for index, name in enumerate(header)]
    for line, cells in body:
        if not any(map(str.strip, cells)):
            continue
        if cells == header:
            left_out["repeated headers"] += 1
            continue
        # Some writers add empty cells at the end of a row, and some leave them off.
        too_many = len(cells) > len(header) and any(map(str.strip, cells[len(header) :]))
        if too_many or (len(cells) < len(header) and not schema.fits(header[: len(cells)])):
            cause = f"the header has {len(header)} cells and this row {len(cells)}"
            raise InputError(source, line, f"{cause}; {remedy}")
        yield line, dict(zip(names, cells, strict=False))


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
