import csv
import gzip
import io
import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leakbench.common.errors import InputError
from leakbench.data import json_rows, read_file
from leakbench.data.limits import EXPANSION_GRACE, MAX_DEPTH, MAX_ROW_SIZE

quick = settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
GOOD = '{"prompt": "q", "completion": "a"}\n'


def table(rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return out.getvalue().encode()


def parquet(rows):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), out)
    return out.getvalue()


WRITERS = {
    "a.jsonl": lambda rows: "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode(),
    "a.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "a.CSV": table,
    "a.tsv": lambda rows: table(rows, "\t"),
    "a.parquet": parquet,
}
CELLS = (
    st.text(' \n\t,;"\\[{a猫\u2028') | st.text(st.characters(codec="utf-8", exclude_characters="\r"))
).filter(str.strip)


def pairs(dataset):
    return [(pair.instruction, pair.response) for record in dataset.records for pair in record.pairs()]


@pytest.mark.parametrize("name", WRITERS)
@quick
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4, unique=True), st.booleans())
def test_what_is_written_is_read(read, name, written, packed):
    content = WRITERS[name]([{"question": question, "answer": answer} for question, answer in written])
    assert pairs(read(gzip.compress(content), name + ".gz") if packed else read(content, name)) == written


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.jsonl", '\ufeff\r\n{"prompt":"q","output":"a\\nb"}\r\n \r\n{"prompt":"r","output":2}', [2, 4]),
        ("a.json", '{"prompt":"q","output":"a\\nb"}\n{"prompt":"r","output":2}\n', [1, 2]),
        ("a.jsonl", '[\n{"prompt":"q",\n"output":"a\\nb"},\n\n{"prompt":"r","output":2}\n]', [2, 5]),
        ("a.csv", '\ufeffPrompt,OUTPUT\r\nq,"a\r\nb"\r\n\r\n,\r\nr,2\r\n', [2, 6]),
        ("a.csv", 'sep=;\nExport, March;\n\nprompt;output\nq;"a\nb"\nr;2;\n', [5, 7]),
        ("a.csv", 'prompt, output, note\nq, "a\nb", x\nprompt, output, note\nr, 2\n', [2, 5]),
        ("a.parquet", parquet([{"prompt": "q", "output": "a\nb"}, {"prompt": "r", "output": "2"}]), [1, 2]),
    ],
    ids=range(7),
)
def test_untidy_files_and_their_lines(read, tmp_path, name, content, lines):
    dataset = read(content, name)
    assert pairs(dataset) == [("q", "a\nb"), ("r", "2")]
    assert [(record.source, record.line) for record in dataset.records] == [
        (str(tmp_path / name), n) for n in lines
    ]


def test_a_title_is_counted(read):
    assert read("Export\n\ntext\na b\n", "a.csv").left_out == {"lines above the header": 1}


def test_a_text_file_has_a_record_on_each_line(read):
    assert pairs(read("a b\n\nc d\n", "a.txt")) == [("a", " b"), ("c", " d")]


@pytest.mark.parametrize("separator", ["\n", " "])
def test_places_stay_right_across_windows(read, monkeypatch, separator):
    monkeypatch.setattr(json_rows, "MAX_ROW_SIZE", 50)
    content = separator.join(json.dumps({"text": f"row {number}"}) for number in range(200))
    assert [record.line for record in read(content).records] == [
        1 + n * (separator == "\n") for n in range(200)
    ]
    lines = (content + " {?").splitlines()
    with pytest.raises(InputError, match=f"line {len(lines)}, column {len(lines[-1])}$"):
        read(content + " {?")


def nested(depth):
    return '{"text": "PRIVATE b", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


BROKEN = {
    "cut row": ("a.jsonl", GOOD + '{"prompt": "PRIVATE"\n' + GOOD, ":2: not valid JSON"),
    "cut file": ("a.jsonl", GOOD + '{"prompt": "PRIVATE', ":2: not valid JSON"),
    "cut array": ("a.json", "[" + GOOD + ",\n", ":3: not valid JSON"),
    "no comma": ("a.json", "[" + GOOD + GOOD + "]", ":2: .*comma"),
    "not an object": ("a.jsonl", GOOD + '"PRIVATE"', ":2: .*not a JSON object"),
    "object as answer": (
        "a.jsonl",
        GOOD + '{"prompt": "q", "output": ["PRIVATE", 1, 2]}',
        ":2: `output` is a list that holds no turns",
    ),
    "role": ("a.jsonl", '{"messages": [{"role": "PRIVATE"}]}', ":1: turn 1 of `messages`: its role"),
    "turns": ("a.csv", "messages\nPRIVATE\n", ":2: `messages` is not a JSON list"),
    "half a pair": ("a.jsonl", GOOD + '{"text": "PRIVATE \\ud83d"}', ":2: .*UTF-8"),
    "Latin-1": ("a.csv", "text\na b\nPRIVATE é\n".encode("latin-1"), ":3: .*UTF-8"),
    "UTF-16 JSON": ("a.jsonl", GOOD.encode("utf-16"), ":1: .*UTF-8"),
    "UTF-16 table": ("a.csv", "text\nPRIVATE b".encode("utf-16"), ":1: .*UTF-8"),
    "extra cell": ("a.csv", "prompt,output\nq,a\nq,PRIVATE,b\n", ":3: the header has 2 cells and this row 3"),
    "missing cell": ("a.csv", "prompt,output\nPRIVATE\n", ":2: the header has 2 cells and this row 1"),
    "open quote": ("a.csv", 'prompt,output\nq,"PRIVATE\nq,a\n', ":2: a quoted cell is not closed"),
    "no header": ("a.csv", "PRIVATE,Is this a question?\nPRIVATE,b\n", ":1: .*is the header missing"),
    "one name twice": ("a.csv", "prompt,output,Output\nq,a,PRIVATE\n", ":1: two columns"),
    "unknown keys": ("a.jsonl", '{"ask": "PRIVATE", "say": 1}', "columns found: ask, say.*`columns:`"),
    "unknown header": ("a.csv", "Export\nkind;body\ntext;PRIVATE\n", ":2: .*columns found: kind, body"),
    "no usable rows": (
        "a.jsonl",
        '{"prompt": "PRIVATE", "say": 1}',
        "no usable rows.*prompt, say.*`columns:`",
    ),
    "empty": ("a.jsonl", "", "no rows"),
    "header only": ("a.csv", "prompt,output\n", "no rows"),
    "JSON as text": ("a.txt", GOOD, "ends in .jsonl"),
    "format": ("a.docx", "PRIVATE", "unknown format"),
    "not Excel": ("a.xlsx", "PRIVATE", "not an Excel workbook"),
    "not Arrow": ("a.arrow", "PRIVATE", "not an Arrow stream"),
    "not Zstandard": ("a.jsonl.zst", "PRIVATE", "not a Zstandard file"),
    "cut Zstandard": ("a.jsonl.zst", pyarrow.compress(GOOD.encode(), "zstd", asbytes=True)[:-5], "damaged"),
    "token ids": ("a.jsonl", '{"input_ids": [1, 2], "labels": [1, 2]}', "token ids.*decode"),
    "two lists": ("a.json", f'{{"PRIVATE": [{GOOD}], "test": [{GOOD}]}}', ":1: .*2 lists of rows"),
    "UTF-16 with no mark": ("a.txt", "PRIVATE b".encode("utf-16-le"), ":1: .*`--encoding`"),
    "not Parquet": ("a.parquet", "PRIVATE", "not a Parquet file"),
    "not gzip": ("a.jsonl.gz", "PRIVATE", "not a gzip file"),
    "cut gzip": ("a.jsonl.gz", gzip.compress(GOOD.encode())[:-9], "not a gzip file"),
    "deep": ("a.jsonl", GOOD + nested(MAX_DEPTH + 1), ":2: .*nested deeper"),
    "very deep": ("a.jsonl", nested(100_000), ":1: .*nested deeper"),
    "digits": ("a.jsonl", '{"x": ' + "1" * 10_000 + "}", ":1: .*too many digits"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_gives_the_place_and_the_cause_but_no_text(read, case):
    name, content, message = BROKEN[case]
    with pytest.raises(InputError, match=message) as error:
        read(content, name)
    assert "PRIVATE" not in str(error.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read: No such file"):
        read_file(tmp_path / "a.jsonl")


def test_rows_at_the_limits_are_read(read):
    assert len(read(nested(MAX_DEPTH)).records) == 1
    assert len(read("text\n" + "a " * (MAX_ROW_SIZE // 2 - 1), "a.csv").records) == 1


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("cell", ["a ", "a" * 99 + "\n", "abcdef"], ids=["one line", "many lines", "giant"])
def test_a_row_over_the_size_limit_is_refused(read, name, cell):
    size = MAX_ROW_SIZE * (4 if cell == "abcdef" else 1)
    with pytest.raises(InputError, match=r":\d: .*size limit"):
        read(WRITERS[name]([{"text": "a b"}, {"text": cell * (size // len(cell) + 1)}]), name)


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet.gz"])
def test_a_gzip_bomb_is_refused(read, name):
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read(gzip.compress(b"\n" * EXPANSION_GRACE) * 10, name)


KEYS = st.sampled_from(
    [
        *("messages", "prompt", "chosen", "output", "input", "text", "history", "system", "tools"),
        *("role", "content", "from", "value", "type", "tool_calls", "function", "name", "human"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, 1.5, True, "", "a b", "[1]", "user", "assistant", "tool", "tool_call"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(quick, max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_row_gives_a_pair_or_an_input_error(read, row):
    try:
        dataset = read([row])
    except InputError:
        return
    assert pairs(dataset)


@pytest.mark.parametrize("name", WRITERS)
@quick
@given(st.integers(0, 1000), st.binary(max_size=4))
def test_any_damage_gives_pairs_or_an_input_error(read, name, place, damage):
    content = WRITERS[name]([{"prompt": "q", "output": 'a, "b"'}] * 2)
    place %= len(content)
    try:
        dataset = read(content[:place] + damage + content[place + 2 :], name)
    except InputError:
        return
    assert pairs(dataset)


def test_importing_loads_no_heavy_library():
    code = "import sys, leakbench.data, leakbench.control, leakbench.text.secrets; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pyarrow", "datasets", "phonenumbers", "detect_secrets"} & set(loaded.split())
