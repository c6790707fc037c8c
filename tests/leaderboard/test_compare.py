import json
from random import Random

import pytest
from scipy import stats


@pytest.fixture
def compare(command):
    def rows(line):
        code, out, err = command(f"compare {line} --format json")
        assert code == 0, err
        return json.loads(out)

    return rows


def bleu(seed, lift=0.0):
    random = Random(seed)
    return [random.random() * 0.5 + lift for _ in range(40)], [random.random() * 0.5 for _ in range(40)]


def ends(row, name):
    return [row[name + end] for end in ("_low", "", "_high")]


def test_one_pair_of_cells_gives_the_paired_t_interval(add, compare):
    first, second = bleu(0, 0.1), bleu(1)
    add(attack="a", scores={"bleu": ("mean", *first)}), add(attack="b", scores={"bleu": ("mean", *second)})
    (row,) = compare("a b")
    low, high = stats.ttest_rel(first[0], second[0]).confidence_interval()
    assert ends(row, "members") == pytest.approx([low, (low + high) / 2, high])
    sides = [[a - b for a, b in zip(*side, strict=True)] for side in zip(first, second, strict=True)]
    low, high = stats.ttest_ind(*sides, equal_var=False).confidence_interval()
    assert ends(row, "gap") == pytest.approx([low, (low + high) / 2, high], abs=0.003)


def test_a_record_is_one_observation_and_unshared_protocols_do_not_count(add, compare):
    def both(**setting):
        for attack, scores in (("a", bleu(0, 0.1)), ("b", bleu(1))):
            add(attack=attack, scores={"bleu": ("mean", *scores)}, **setting)
        (row,) = compare("a b")
        return row

    once = both()
    add(attack="b", seed=9, scores={"bleu": ("mean", *bleu(2, 0.5))})
    twice, wider = both(seed=1), both(domain="code")
    assert (twice["cells"], twice["records"], wider["records"]) == (2, 40, 80)
    assert ends(twice, "gap") == pytest.approx(ends(once, "gap")) and wider["gap_low"] > once["gap_low"]
    assert len(compare("a b --each")) == 3


@pytest.mark.parametrize(("more", "higher"), [(0, "tie"), (4, "tie"), (12, "a")])
def test_a_few_records_do_not_break_a_tie(add, command, compare, more, higher):
    add((20 + more) / 64, attack="a"), add(20 / 64, attack="b")
    (row,) = compare("a b")
    assert row["gap"] == pytest.approx(more / 64) and row["gap_high"] - row["gap_low"] > 0.1
    assert command("compare a b")[1].split()[-1] == higher


def test_defenses_are_compared_under_each_attack(study, compare):
    rows = compare(f"'early-stopping(epochs=1)' off --results {study}")
    assert [row["attack"] for row in rows] == ["auto", "beam", "dde", "vanilla"]
    assert all(row["gap_high"] < 0 for row in rows)


def test_a_pooled_metric_gets_no_interval(study, command):
    assert command(f"compare loss zlib --results {study}")[1].split()[-4:] == [
        "0.200",
        "0.200",
        "not",
        "paired",
    ]


def test_two_runs_are_paired_cell_by_cell_on_the_same_records(add, command, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    add(0.25, folder=old), add(0.75, folder=new, protocol="other weights")
    add(folder=old, seed=1), add(folder=new, seed=1, data="other records"), add(folder=new, seed=2)
    code, out, err = command("compare new old --format json")
    paired, unpaired = sorted(json.loads(out), key=lambda row: -row["gap"])
    assert code == 0 and paired["gap"] == 0.5 and 0.3 < paired["gap_low"] < 0.4
    assert unpaired["records"] is None and unpaired["gap_low"] < 0 < unpaired["gap_high"]
    for remark in ("have other records", "are not in old", "clearly leak more"):
        assert f"1 cells of new {remark}" in err


@pytest.mark.parametrize("data", [{}, {"data": "fewer records"}])
@pytest.mark.parametrize(
    ("scores", "code"),
    [
        ({"verbatim": ("hit", [1.0] * 30 + [0.0] * 10, [0.0] * 40)}, 1),
        ({"verbatim": ("hit", [1.0] * 11 + [0.0] * 29, [0.0] * 40)}, 0),
        ({"secret": ("count", [1.0] * 11 + [0.0] * 29, [0.0] * 40)}, 1),
        ({"auc": ("pooled", [0.9] * 40, [0.0] * 40)}, 1),
    ],
)
def test_a_regression_fails_whether_or_not_the_records_changed(add, command, tmp_path, data, scores, code):
    ((name, (scale, *_)),) = scores.items()
    before = [0.6] * 40 if scale == "pooled" else [1.0] * 10 + [0.0] * 30
    add(folder=tmp_path / "old", scores={name: (scale, before, [0.0] * 40)})
    add(folder=tmp_path / "new", scores=scores, **data)
    assert command("compare new old --fail-if-worse")[0] == code


def test_a_lost_cell_fails_and_better_utility_does_not(add, command, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    add(0.1, folder=old, goal="utility"), add(0.9, folder=new, goal="utility")
    assert command("compare new old --fail-if-worse")[0] == 0
    add(folder=old)
    code, _, err = command("compare new old --fail-if-worse")
    assert code == 1 and "1 cells of old are not in new" in err


@pytest.mark.parametrize(
    ("names", "message"),
    [("a c", "'c' is no method"), ("a off", "not one of each"), ("a b", "no cell in common")],
)
def test_what_cannot_be_compared_is_refused(add, command, names, message):
    add(attack="a"), add(attack="b", seed=1)
    code, _, err = command(f"compare {names}")
    assert code == 2 and message in err


def test_rates_differ_by_at_most_one(add, command):
    add(attack="all", scores={"verbatim": ("hit", [1.0] * 7 + [0.0], [0.0] * 8)})
    add(attack="none", scores={"verbatim": ("hit", [0.0] * 8, [0.0] * 8)})
    (up,), (down,) = (json.loads(command(f"compare {a} --format json")[1]) for a in ("all none", "none all"))
    assert (up["members_high"], down["members_low"]) == (1, -1) and 0 < up["members_low"] < 0.875
