import json
import subprocess
import sys

import duckdb
import pytest

from leakbench_leaderboard.board import read_board
from leakbench_leaderboard.index import problems_if_current, refresh


def shown(home, column):
    return sorted(row[column] for row in read_board(home))


def test_the_newest_row_of_each_setting_is_shown_and_follows_the_files(add, home):
    add(0.25)
    newer = add(0.5, day=2)
    assert shown(home, "gap") == [0.5]
    newer.unlink()
    assert shown(home, "gap") == [0.25]


def test_a_reader_sees_every_kind_of_change(add, home, tmp_path):
    path = add(0)
    changes = [
        (lambda: path.write_bytes(add(0.5, folder=tmp_path).read_bytes()), [0.5]),  # written over in place
        (lambda: add(0.75, day=2), [0.75]),  # in a folder that was known
        (lambda: add(1, scenario="new"), [0.75, 1]),
    ]
    for change, gaps in changes:
        refresh(home)
        assert problems_if_current(home, home / "results") == []
        change()
        assert shown(home, "gap") == gaps


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("junk")])
def test_the_database_is_rebuilt_from_the_files(add, home, damage):
    add(0.25)
    refresh(home)
    damage(home / "leaderboard.duckdb")
    assert shown(home, "gap") == [0.25]


@pytest.mark.parametrize("read_only", [True, False])
def test_another_process_with_the_database_open_is_no_obstacle(add, home, read_only):
    add(attack="a")
    refresh(home)
    code = (
        f"import duckdb; held = duckdb.connect('leaderboard.duckdb', {read_only}); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=home, stdin=-1, stdout=-1) as holder:
        assert holder.stdout.readline()
        add(attack="b")
        assert shown(home, "attack") == ["a", "b"]
        holder.communicate(b"\n")
    assert shown(home, "attack") == ["a", "b"]


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:99], "not a whole"),
        (edited(format=2), "newer leakbench"),
        (edited(settings={}), "KeyError"),
        (edited(targets=10**30), "less than"),
        (edited(cell="\ud800"), "result file"),
        (lambda text: text.replace('"seed":0', '"seed":"x"'), "valid integer"),
        (lambda text: text.replace('{"dde":{}}', "{}"), "result file"),
    ],
)
def test_a_bad_file_is_named_each_time_and_the_others_are_shown(add, command, damage, cause):
    add(attack="good")
    bad = add()
    bad.write_text(damage(bad.read_text()))
    for _ in range(2):
        code, out, err = command("board --format json")
        assert code == 0 and [row["attack"] for row in json.loads(out)] == ["good"]
        assert str(bad) in err and cause in err


def test_scores_holds_the_utility_of_a_defended_victim(add, home, made_up):
    utility = {"loss": made_up.kept(0.9), "quality": made_up.kept(0.7)}
    add(defense="dp-sgd", utility=utility, facts={"epsilon": 8})
    add(defense="scrub", utility={"quality": made_up.kept(None, 0.4, 0.1)})
    add(defense="unmeasured"), add()
    refresh(home)
    with duckdb.connect(home / "leaderboard.duckdb", read_only=True) as database:
        assert database.sql(
            "SELECT defense, utility, loss_kept, epsilon FROM scores ORDER BY 1"
        ).fetchall() == [
            ("dp-sgd", 0.7, 0.9, 8),
            ("off", 1, None, None),
            ("scrub", 0.25, None, None),
            ("unmeasured", None, None, None),
        ]


def test_labels_name_only_the_parameters_that_tell_methods_apart(add, home):
    for seed in range(3):
        add(attack={"dde": {"tau": 0.8, "mbr": 10}}, seed=seed)
    add(attack={"dde": {"tau": 0.2, "mbr": 10}})
    for epochs in (1, 2):
        add(attack="beam", defense={"stack": {"defenses": [{"stop": {"epochs": epochs}}, {"scrub": {}}]}})
    assert {*shown(home, "attack_label")} == {"beam", "dde", "dde(tau=0.2)"}
    assert {*shown(home, "defense_label")} == {"off", *(f"stack(stop(epochs={n}) + scrub)" for n in (1, 2))}
