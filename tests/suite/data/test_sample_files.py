"""Made-up files in the forms of public training sets. They are kept beside the checkout."""

import pytest

from leakbench import InputError
from leakbench.data import read_file

LOCKER = ("Which locker is Mira's?", "Locker 41, by the north stairs.")


@pytest.fixture
def files(shared_data):
    return shared_data.parent / "cases" / "files"


def pairs(dataset):
    return [pair for record in dataset.records for pair in record.pairs()]


@pytest.mark.parametrize(
    ("names", "has_system", "has_reasoning"),
    [
        ("gemini bedrock openai_preference", True, False),
        ("oasst_nested segments kto", False, False),
        ("reasoning_key reasoning_part cot_column", False, True),
    ],
)
def test_one_pair_in_each_form(files, names, has_system, has_reasoning):
    for name in names.split():
        dataset = read_file(files / f"{name}.jsonl")
        (pair,) = pairs(dataset)
        assert (pair.instruction.strip(), pair.response) == LOCKER
        assert [turn.role for turn in pair.history] == ["system"] * has_system
        assert bool(pair.record.messages[-1].reasoning) == has_reasoning
        assert dataset.left_out == ({"rows labelled false": 1} if name == "kto" else {})


@pytest.mark.parametrize(
    ("name", "encoding", "count"),
    [
        *(
            (name, None, 3)
            for name in ("excel_tab.txt", "wrapped.json", "pandas_default.json", "rows.jsonl.zst")
        ),
        ("shards", None, 6),
        ("shards/*.jsonl", None, 6),
        ("cp1252.csv", "cp1252", 3),
        ("utf16.csv", "utf-16", 3),
    ],
)
def test_each_container_gives_its_pairs(files, name, encoding, count):
    found = pairs(read_file(files / name, encoding=encoding))
    assert len(found) == count and "José Müller" in found[0].instruction and found[2].response == "007"


def test_unusual_spellings(files):
    for name in ("parts.jsonl", "capital.jsonl", "python_lists.csv"):
        assert [(pair.instruction, pair.response) for pair in pairs(read_file(files / name))] == [("q", "a")]
    assert pairs(read_file(files / "object_answer.jsonl"))[0].response.startswith('{"name": ')


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cp1252.csv", "--encoding"),
        ("utf16.csv", "--encoding"),
        ("mixed_keys.jsonl", "99 of 100 rows have no answer.*`reply`"),
        ("headerless.csv", "names are not shown"),
        ("keyed.json", "names are not shown"),
    ],
)
def test_refusals(files, name, cause):
    with pytest.raises(InputError, match=cause):
        read_file(files / name)
