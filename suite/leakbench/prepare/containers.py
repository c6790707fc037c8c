"""What the writers of all formats share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from leakbench.data.values import Row

_CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


class Placed(NamedTuple):
    """A row, and where it was read. A new row has no number and no line."""

    row: Row
    number: int | None = None  # This counts the rows of its file from 0.
    line: int | None = None


Clean = Callable[[Any], Any]  # This scrubs what a file holds beside its rows.


class Container(Protocol):
    """The shape of one file. Files whose containers are equal can be written as one."""

    def packed(self, rows: Sequence[Placed], clean: Clean) -> Iterator[bytes]:
        """Yield the contents of a file of this shape that holds the rows."""


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Yield the file's bytes as a stream, unpacked."""
    import pyarrow

    with pyarrow.input_stream(str(path), _CODECS.get(path.suffix.lower())) as stream:
        yield stream


def contents(path: Path) -> bytes:
    with opened(path) as stream:
        return bytes(stream.read())


def write(path: Path, pieces: Iterator[bytes]) -> None:
    import pyarrow

    with pyarrow.output_stream(str(path), _CODECS.get(path.suffix.lower()), 1 << 20) as stream:
        for piece in pieces:
            stream.write(piece)
