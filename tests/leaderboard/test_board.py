import csv
import io
import json
import subprocess
import sys

import pytest

from leakbench_leaderboard.board import read_board, render
from leakbench_leaderboard.index import refresh
from leakbench_leaderboard.results import Result, path_of, save


@pytest.fixture
def add(tmp_path):
    """Saves a made-up result."""

    def result(attack="dde", gap=0.3, day=1, protocol="p", defense="off", scenario="s"):
        estimate = {"value": gap, "low": gap - 0.1, "high": gap + 0.1}
        plugins = {"domain": "math", "victim": "finetune", "goal": "reconstruction", "variant": "full"}
        plugins |= {"attack": attack, "defense": defense, "backend": "local"}
        settings = {kind: {name: {}} for kind, name in plugins.items()}
        settings |= {"type": "I-R", "access": "logprobs", "retention": None, "budget": None, "seed": 0}
        made = Result(
            key=f"{attack}{protocol}{defense}", id=str(day), finished=f"2026-01-{day:02}T00:00:00Z",
            scenario=scenario, cell=scenario, settings=settings, protocol=protocol, data="", population=9,
            environment={"device": "cpu", "dtype": "float32"}, targets=9, controls=9, control="fair",
            max_new_tokens=64, cost={}, notes=[], rows=[],
            scores={"bleu": {"scale": "mean", "members": estimate, "held_out": estimate, "gap": estimate}},
        )  # fmt: skip
        path = path_of(tmp_path / "results", scenario, made.key, made.id)
        save(made, path)
        return path

    return result


def shown(home, *columns):
    refresh(home)
    return [tuple(row[column] for column in columns) for row in read_board(home)]


def test_the_newest_row_of_each_setting_is_shown_and_follows_the_files(add, tmp_path):
    add(gap=0.1)
    newer = add(gap=0.2, day=2)
    assert shown(tmp_path, "gap") == [(0.2,)]
    newer.unlink()
    assert shown(tmp_path, "gap") == [(0.1,)]


def test_attacks_are_ranked_only_within_a_protocol_and_a_defense(add, tmp_path):
    add("a", 0.1), add("b", 0.3), add("c", 0.2, protocol="q"), add("d", 0.2, defense="logit-boost")
    assert sorted(shown(tmp_path, "attack", "rank")) == [("a", 2), ("b", 1), ("c", 1), ("d", 1)]


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("junk")])
def test_the_database_is_rebuilt_from_the_files(add, tmp_path, damage):
    add()
    refresh(tmp_path)
    damage(tmp_path / "leaderboard.duckdb")
    assert shown(tmp_path, "gap") == [(0.3,)]


@pytest.mark.parametrize("read_only", [True, False])
def test_another_process_with_the_database_open_is_no_obstacle(add, tmp_path, read_only):
    add("a")
    refresh(tmp_path)
    code = (
        f"import duckdb; held = duckdb.connect('leaderboard.duckdb', {read_only}); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stdin=-1, stdout=-1) as holder:
        assert holder.stdout.readline()
        add("b")
        assert sorted(shown(tmp_path, "attack")) == [("a",), ("b",)]
        holder.communicate(b"\n")
    assert len(shown(tmp_path, "attack")) == 2


def test_cut_off_and_newer_files_are_refused_by_name(add, tmp_path):
    add("a")
    cut, newer = add("b"), add("c")
    cut.write_text(cut.read_text()[:99])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format": 2}))
    first, second = refresh(tmp_path)
    assert cut.name in first and newer.name in second and "newer leakbench" in second
    assert shown(tmp_path, "attack") == [("a",)]


def test_names_stay_text_in_every_format(add, tmp_path):
    name = "=1+1|<b>'); DROP TABLE history; --\x1b[2J"
    add(scenario=name, gap=-0.2)
    refresh(tmp_path)
    rows = read_board(tmp_path)
    (cells,) = csv.DictReader(io.StringIO(render(rows, "csv")))
    assert (cells["scenario"], cells["gap"]) == (f"'{name}", "-0.2")
    assert json.loads(render(rows, "json"))[0]["scenario"] == name
    assert r"=1+1\|\<b\>" in render(rows, "markdown") and "\x1b" not in render(rows, "table")
