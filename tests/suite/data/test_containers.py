"""Workbooks, outer JSON objects, encodings, shards, and the `data` command."""

import io
import json

import openpyxl
import pandas
import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from leakbench.cli import app
from leakbench.common.errors import InputError, LeakbenchError
from leakbench.common.sources import DataSource
from leakbench.data import read_file
from leakbench.data.corpus import Corpus
from leakbench.data.limits import MAX_ROW_SIZE
from leakbench.store.identity import Identities

ROWS = [{"question": "Who is José?", "answer": "007"}, {"question": "Where?", "answer": 'At "A",\nB'}]
TEXTS = ["\n".join(row.values()) for row in ROWS]


def texts(dataset):
    return [record.text for record in dataset.records]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def oriented(orient):
    return lambda rows: pandas.DataFrame(rows).to_json(orient=orient)


WRITERS = {
    **{f"{orient}.json": oriented(orient) for orient in ("columns", "index", "split", "table", "records")},
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}, indent=1),
    "lists.json": lambda rows: json.dumps(pandas.DataFrame(rows).to_dict("list")),
    "tabs.txt": lambda rows: pandas.DataFrame(rows).to_csv(sep="\t"),
    "a.xlsx": lambda rows: workbook([["Export"], [], [*rows[0]], *([*row.values()] for row in rows)]),
    "frames.jsonl.zst": lambda rows: b"".join(
        pyarrow.compress(lines([row]).encode(), "zstd", True) for row in rows
    ),
}
CELLS = st.text(' \n\t,;"\\[{0a猫').map(lambda text: f"x{text}")


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=[*HealthCheck])
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12, unique=True))
def test_what_is_written_is_read(read, name, written):
    content = WRITERS[name]([{"question": question, "answer": answer} for question, answer in written])
    assert texts(read(content, name)) == ["\n".join(pair) for pair in written]


def test_the_size_limit_is_for_a_row_and_not_for_the_object_around_it(read):
    rows = ",\n".join(json.dumps({"text": f"{n} " + "a" * (MAX_ROW_SIZE // 2)}) for n in range(5))
    assert [record.line for record in read(f'{{"data": [\n{rows}]}}', "a.json").records] == [2, 3, 4, 5, 6]


def test_a_table_by_column_may_lack_a_cell(read):
    table = {"question": {"1": "r"}, "answer": {"0": "a", "1": "b"}, "version": 2}
    assert texts(read(json.dumps(table), "a.json")) == ["r\nb"]


def test_a_table_saved_as_text_is_not_read_as_sentences(read):
    with pytest.raises(InputError, match="columns found: message, reply"):
        read("message\treply\nq\ta\n", "a.txt")
    assert len(read("Text, and more\nb c\n", "a.txt").records) == 2


def test_sheets(read):
    table = [["question", "answer"], ["q", 4], ["r"]]
    dataset = read(workbook([["Notes"]], table), "a.xlsx")
    assert (texts(dataset), dataset.left_out) == (["q\n4"], {"other sheets": 1, "rows with no answer": 1})
    with pytest.raises(InputError, match="2 sheets hold rows"):
        read(workbook(table, table), "a.xlsx")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "gb18030"])
def test_an_encoding_must_be_stated(read, encoding):
    content = pandas.DataFrame(ROWS).to_csv(index=False).encode(encoding)
    assert texts(read(content, "a.csv", encoding=encoding)) == TEXTS
    for wrong in (None, "utf-32"):
        with pytest.raises(InputError, match="`--encoding`"):
            read(content, "a.csv", encoding=wrong)
    with pytest.raises(InputError, match="not a text encoding"):
        read(content, "a.csv", encoding="hex")


@pytest.fixture
def shards(tmp_path):
    folder = tmp_path / "set [1]"
    (folder / "more").mkdir(parents=True)
    (folder / "a.jsonl").write_text(lines(ROWS[:1]))
    (folder / "more/b.jsonl").write_text(lines(ROWS))
    (folder / "README.md").write_text("About")
    (folder / ".DS_Store").write_text("")
    return folder


@pytest.mark.parametrize("name", [".", "**/*.jsonl", "[am]*"])
def test_shards_are_one_data_set_and_key_the_cache(shards, tmp_path, name):
    source, identities = DataSource.find(name, shards), Identities(tmp_path, True)
    first, second = Corpus.read(source).members
    assert first.places == [(str(shards / "a.jsonl"), 1), (str(shards / "more/b.jsonl"), 1)]
    assert (second.file, second.line) == ("b.jsonl", 2)
    before = identities.of(source)
    (shards / "more/b.jsonl").write_text(lines(ROWS[1:]))
    assert identities.of(source) != before


def test_a_pattern_that_matches_nothing_is_an_error(shards):
    with pytest.raises(LeakbenchError, match="does not exist"):
        DataSource.find("*.csv", shards)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["c.jsonl.bz2"], "unknown format"),
        (["train.jsonl", "test.jsonl"], "several splits"),
        (["valid.jsonl"], "several splits"),
    ],
)
def test_a_folder_that_may_hold_more_or_less_than_the_training_set_is_refused(shards, names, cause):
    for name in names:
        (shards / name).write_text(lines(ROWS))
    with pytest.raises(InputError, match=cause):
        read_file(shards)


def test_a_folder_from_save_to_disk(tmp_path):
    import datasets

    table = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=table, test=table).save_to_disk(tmp_path, num_shards={"train": 2, "test": 1})
    (tmp_path / "train/cache-0.arrow").write_text("not a shard")
    assert texts(read_file(tmp_path / "train")) == TEXTS
    with pytest.raises(InputError, match="the splits test, train"):
        read_file(tmp_path)


def test_the_command_prints_pairs_and_summarises_them_apart(tmp_path):
    (tmp_path / "a.csv").write_bytes("question,cot,answer,notes\nJosé?,hm,Yes,seen\n".encode("cp1252"))
    result = CliRunner().invoke(app, ["data", str(tmp_path / "a.csv"), "--encoding", "cp1252"])
    assert json.loads(result.stdout) == {"instruction": "José?", "response": "Yes", "reasoning": "hm"}
    assert result.stderr.splitlines() == [
        "read 1 record",
        "columns: instruction from `question`, response from `answer`, reasoning from `cot`",
        "turns: 1 user, 1 assistant",
        "answers: 1, with a median of 5 characters and at most 5",
        "answers with reasoning: 1",
        "left out the column `notes`, with 29% of the text",
    ]
