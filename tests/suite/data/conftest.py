import json

import pytest

from leakbench.data import read_file


@pytest.fixture
def read(tmp_path):
    """Writes text, bytes or a list of rows to a file, and reads it."""

    def write_and_read(content, name="train.jsonl", **options):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, **options)

    return write_and_read
