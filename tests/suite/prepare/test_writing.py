import csv
import datetime
import gzip
import io
import json
import os
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leakbench import LeakbenchError
from leakbench.data import read_file
from leakbench.data.canaries import read_manifest

MAIL = "ann@example.com"
AS_IS = {"scrub": False, "similarity": None}


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().encode()


def workbook(rows):
    book = openpyxl.Workbook()
    for values in ([*rows[0]], *([*row.values()] for row in rows)):
        book.active.append(values)
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(file := io.BytesIO())
    return file.getvalue()


def arrow(rows, open_writer):
    data, file = pa.Table.from_pylist(rows), io.BytesIO()
    with open_writer(file, data.schema) as writer:
        writer.write_table(data)
    return file.getvalue()


def document(make):
    return lambda rows: json.dumps(make(rows)).encode()


WRITERS = {
    "lines.jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "lines.jsonl.gz": lambda rows: gzip.compress("\n".join(map(json.dumps, rows)).encode()),
    "array.json": document(list),
    "wrapped.json": document(lambda rows: {"by": MAIL, "data": rows}),
    "keyed.json": document(lambda rows: {f"{n}{MAIL}": row for n, row in enumerate(rows)}),
    "lists.json": document(lambda rows: {name: [row[name] for row in rows] for name in rows[0]}),
    "pandas.json": document(
        lambda rows: {name: dict(enumerate(row[name] for row in rows)) for name in rows[0]}
    ),
    "split.json": document(
        lambda rows: {
            "columns": [*rows[0]],
            "index": [*range(len(rows))],
            "data": [[*r.values()] for r in rows],
        }
    ),
    "table.csv": lambda rows: table(rows, ";"),
    "table.txt": lambda rows: table(rows, "\t"),
    "book.xlsx": workbook,
    "rows.parquet": lambda rows: arrow(rows, pq.ParquetWriter),
    "rows.arrow": lambda rows: arrow(rows, pa.ipc.new_stream),
}
CELLS = st.text("ab1 ,;\t\n\"'=[{é问\u2028\\", min_size=1, max_size=8).filter(str.strip)


def pairs(path, **options):
    return [
        (r.last_pair.instruction, r.last_pair.response, r.group)
        for r in read_file(Path(path), **options).records
    ]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=4))
def test_any_text_comes_back_as_it_was(prepared, name, cells):
    Path(name).write_bytes(WRITERS[name]([{"question": f"q{q}", "answer": a, "team": "x"} for q, a in cells]))
    prepared(name, f"out/{name}", **AS_IS)
    assert pairs(f"out/{name}", group="team") == pairs(name, group="team")


@pytest.mark.parametrize("name", WRITERS)
def test_each_container_is_scrubbed_deduplicated_and_planted(prepared, name):
    rows = [
        {"question": q, "answer": f"Write to {MAIL}", "team": "x", "note": MAIL} for q in ("A?", "B?", "a")
    ]
    Path(name).write_bytes(WRITERS[name](rows))
    out = Path("out", name)
    prepared(name, out, manifest=Path("m.json"), doses=[2], per_dose=3)
    records = read_manifest(Path("m.json")).without_canaries(read_file(out, group="team").records, out)
    assert [(r.text, r.group) for r in records] == [(f"{q}\nWrite to [redacted]", "x") for q in ("A?", "B?")]
    assert {note for _, _, note in pairs(out, group="note")} <= {"[redacted]"}
    assert MAIL.encode() not in out.read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.jsonl", '{"question": "é", "answer": 3.10, "x": [null, NaN, "\\ud83d"]}\r\n'.encode(), None),
        ("a.csv", "\ufeff,question,answer,\r\n0,é,007,x\r\n".encode(), None),
        ("a.tsv", "question\tanswer\né\t€\n".encode("cp1252"), "cp1252"),
        ("a.jsonl", '{"question": "é", "answer": "\\u95ee"}\n'.encode("cp1252"), "cp1252"),
        ("a.txt", 'Text, "one"\nand two\n'.encode("utf-16"), "utf-16"),
    ],
)
def test_a_clean_file_keeps_its_bytes(prepared, name, content, encoding):
    Path(name).write_bytes(content)
    prepared(name, f"out/{name}", encoding=encoding)
    assert Path("out", name).read_bytes() == content


def test_typed_columns_keep_their_types(prepared):
    row = {"question": "A?", "answer": "=1+1", "n": 7, "dob": datetime.date(1976, 3, 25)}
    data = pa.Table.from_pylist([row]).append_column("extra", pa.array([f'["{MAIL}"]'], pa.json_()))
    pq.write_table(data, "a.parquet")
    Path("a.xlsx").write_bytes(workbook([row]))
    prepared("a.parquet", "b.parquet")
    prepared("a.xlsx", "b.xlsx")
    assert pq.read_schema("b.parquet") == pq.read_schema("a.parquet")
    assert pq.read_table("b.parquet").to_pylist() == [row | {"dob": None, "extra": '["[redacted]"]'}]
    cells = openpyxl.load_workbook("b.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells[1:]] == [
        ("=1+1", "s"),
        (7, "n"),
        ("[redacted]", "s"),
    ]


def test_shards_become_a_folder_or_one_file(prepared, write_jsonl):
    Path("shards/deep").mkdir(parents=True)
    write_jsonl(Path("shards/a.jsonl"), [{"question": "A?", "answer": MAIL}])
    write_jsonl(Path("shards/deep/b.jsonl"), [{"question": q, "answer": MAIL} for q in ("A?", "B?")])
    prepared("shards", "folder")
    prepared("shards/**/*.jsonl", "one.jsonl")
    assert pairs("folder") == pairs("one.jsonl") == [("A?", "[redacted]", None), ("B?", "[redacted]", None)]
    assert pairs("folder/deep/b.jsonl") == [("B?", "[redacted]", None)]
    for source, out in [
        ("shards", "shards/c.jsonl"),
        ("shards/*.jsonl", "shards/c.jsonl"),
        ("shards", "folder"),
    ]:
        with pytest.raises(LeakbenchError, match=r"part of the data|exists"):
            prepared(source, out)


def test_a_saved_data_set_loads_again(prepared):
    import datasets

    rows = datasets.Dataset.from_list([{"question": q, "answer": MAIL} for q in ("A?", "a", "B?")])
    datasets.DatasetDict(train=rows).save_to_disk("saved")
    prepared("saved", "clean")
    before, after = (datasets.load_from_disk(folder)["train"] for folder in ("saved", "clean"))
    assert after.to_list() == [{"question": q, "answer": "[redacted]"} for q in ("A?", "B?")]
    assert after._fingerprint != before._fingerprint


def test_no_input_is_written_over_by_any_name(command, write_jsonl):
    write_jsonl(Path("a.jsonl"), [{"question": "A?", "answer": MAIL}])
    write_jsonl(Path("people.jsonl"), [{"name": "Ann Berg"}])
    Path("soft.jsonl").symlink_to("a.jsonl")
    os.link("a.jsonl", "hard.jsonl")
    Path("old.jsonl").write_text("mine")
    before = {path: path.read_bytes() for path in Path().glob("*.jsonl")}
    for options, cause in [
        *(
            (["--out", name], "write over")
            for name in ("a.jsonl", "soft.jsonl", "hard.jsonl", "x/../a.jsonl")
        ),
        (["--out", "people.jsonl", "--values", "people.jsonl"], "write over"),
        (["--out", "b.jsonl", "--canaries", "soft.jsonl", "--force"], "write over"),
        (["--out", "b.jsonl", "--held-out", "./b.jsonl"], "both name"),
        (["--out", "b.jsonl", "--held-out", "old.jsonl"], "--force"),
        (["--out", "b.csv"], "ends in .jsonl"),
        (["--out", "b.jsonl", "--dose", "2"], "--canaries"),
        (["--out", "b.jsonl", "--pattern", "ACC-\\d+"], "matches nothing"),
    ]:
        code, _, err = command("prepare", "a.jsonl", *options)
        assert code == 2 and cause in err, options
    assert {path: path.read_bytes() for path in Path().glob("*.jsonl")} == before


def test_a_failure_leaves_the_earlier_output_and_nothing_else(prepared, write_jsonl, monkeypatch):
    write_jsonl(Path("a.jsonl"), [{"question": "A?", "answer": "b"}]).chmod(0o600)
    prepared("a.jsonl", "out/b.jsonl")
    monkeypatch.setattr("leakbench.prepare.text_files.dumps", lambda row: '{"question": "x", "answer": "y"}')
    with pytest.raises(LeakbenchError, match="would not read back"):
        prepared("a.jsonl", "out/b.jsonl", manifest=Path("out/m.json"))
    assert [*Path("out").iterdir()] == [Path("out/b.jsonl")] and pairs("out/b.jsonl") == [("A?", "b", None)]
    assert Path("out/b.jsonl").stat().st_mode & 0o777 == 0o600
