import csv
import io
import json
import re
import socket

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from leakbench_leaderboard.index.labels import labels
from leakbench_leaderboard.index.standings import _ranks
from leakbench_leaderboard.reading import reference_folder


@pytest.fixture
def board(command):
    def columns(options, *names):
        code, out, err = command(f"board --format json {options}")
        assert code == 0, err
        return [tuple(row[name] for name in names) for row in json.loads(out)]

    return columns


def test_attacks_are_ranked_only_within_a_protocol_and_a_defense(add, board, command):
    add(0.1, attack="weak"), add(0.8, attack="best"), add(0.75, attack="close")
    add(0.2, attack="elsewhere", seed=1), add(0.2, attack="defended", defense="scrub")
    add(0.9, attack="unfair", control="unfair")
    assert sorted(board("", "attack", "rank", "tied")) == [
        ("best", 1, True),
        ("close", 1, True),
        ("defended", 1, False),
        ("elsewhere", 1, False),
        ("unfair", None, None),
        ("weak", 3, False),
    ]
    assert command("board")[1].count("1 (tie)") == 2


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 6), st.integers(0, 3)), min_size=1, max_size=9))
def test_ranks_are_those_of_comparing_every_pair(drawn):
    entries = [(number, contest, low, low + width) for number, (contest, low, width) in enumerate(drawn)]
    expected = []
    for number, contest, low, high in entries:
        rivals = [other[2:] for other in entries if other[1] == contest and other[0] != number]
        above = sum(their_low > high for their_low, _ in rivals)
        expected.append((number, 1 + above, any(start <= high and end >= low for start, end in rivals)))
    source = f"FROM (VALUES {', '.join(map(str, entries))}) AS entries(id, contest, low, high)"
    assert sorted(duckdb.sql(_ranks(source)).fetchall()) == expected


def test_a_defense_is_ranked_by_its_strongest_attack_whatever_the_filter(add, board):
    leaks = {"off": (0.8, 0.9), "brittle": (0, 0.85), "sound": (0.2, 0.1)}
    for defense, pair in leaks.items():
        for attack, leak in zip(("greedy", "beam"), pair, strict=True):
            add(leak, attack=attack, defense=defense, utility=0.9)
    expected = [("sound", 1, "greedy"), ("brittle", 2, "beam"), ("off", 2, "beam")]
    for options in ("", "--attack greedy"):
        assert board(f"--defenses {options}", "defense", "rank", "strongest_attack") == expected


def test_a_defense_is_ranked_by_the_worse_of_verbatim_and_near_verbatim(add, board, made_up):
    for defense, leaks in {"off": (0.75, 0.5), "filter": (0, 0.625), "sound": (0.125, 0.125)}.items():
        verbatim, near = (("hit", made_up.hits(leak), made_up.hits(0)) for leak in leaks)
        add(defense=defense, utility=1, scores={"verbatim": verbatim, "near_verbatim": near})
    assert board("--defenses", "defense", "rank", "measured_by", "gap") == [
        ("sound", 1, "verbatim", 0.125),
        ("filter", 2, "near_verbatim", 0.625),
        ("off", 2, "verbatim", 0.75),
    ]


def test_a_defense_that_talks_nonsense_does_not_lead(add, board, made_up):
    kept = made_up.kept
    add(0.8), add(0.4, defense="fair", utility=0.9), add(0, defense="unmeasured")
    add(0, defense="noise", utility=0.1)
    add(0, defense="garbles", utility={"loss": kept(1), "quality": kept(None, 0.3, 0.01)})
    add(0, defense="forgets", utility={"loss": kept(None, 2, 6)})
    ranks = board("--defenses", "defense", "rank")
    assert ranks[:3] == [("fair", 1), ("off", 2), ("unmeasured", None)]
    assert {rank for _, rank in ranks[3:]} == {None} and len(ranks) == 6


def test_a_defense_that_met_only_a_weak_attack_is_marked(add, board):
    add(0.3, attack="weak"), add(0.9, attack="strong"), add(0.3, attack="weak", defense="lucky", utility=1)
    assert sorted(board("--defenses", "defense", "rank", "not_tried")) == [
        ("lucky", 1, "strong"),
        ("off", 1, "strong"),
    ]


def test_filters_keep_ranks_and_combine(study, board):
    options = f"--results {study} --scenario yield --attack dde --attack auto --where domain=code"
    assert board(options, "attack", "rank") == [("auto", 1), ("dde", 3)]


def test_main_metrics_come_first_and_a_limit_is_said(add, board, command, made_up):
    each = ("hit", made_up.hits(0.5), made_up.hits(0))
    for seed in (0, 1):
        add(seed=seed, scores={"bleu": each, "verbatim": each})
    assert board("", "metric") == [("verbatim",), ("verbatim",), ("bleu",), ("bleu",)]
    assert board("--metric main --where seed=1", "metric", "seed") == [("verbatim", 1)]
    assert "first 3 rows" in command("board --limit 3")[1] and "first" not in command("board --limit 4")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--attack ded", "no result has the attack 'ded'; try 'dde'"),
        ("--attack dde --attack ded", "'ded'"),
        ("--where colour=red", "no column 'colour'"),
        ("--where math", "COLUMN=VALUE"),
        ("--where seed=1 --scenario s", "no result matches all"),
        ("""--scenario "' OR true --" """, "no result has"),
        ("--defenses", "against a defense"),
        ("--results nowhere", "no results in nowhere"),
    ],
)
def test_a_request_that_would_show_nothing_is_refused(add, command, options, message):
    add(), add(scenario="other", seed=1)
    code, out, err = command(f"board {options}")
    assert (code, out) == (2, "") and message in err


def test_a_fresh_install_shows_the_reference_results_only_when_asked(command, home):
    code, _, err = command("board")
    assert code == 2 and "--reference" in err
    code, out, err = command("sql --reference --format json", "SELECT count(DISTINCT file) AS n FROM history")
    assert (code, err) == (0, "") and json.loads(out) == [{"n": len([*reference_folder().rglob("*.json")])}]
    assert not home.exists()


def test_names_stay_text_in_every_format(add, command):
    name = "=1+1|<b>'); DROP TABLE history; --\x1b[2J [a](http://b) ![c](d) _e_ *f* `g` $h$ &amp; \\"
    add(attack=name, cell=" @SUM(1)", scores={"bleu": ("mean", [0.1, 0.2], [0.5, 0.7])})
    (cells,) = csv.DictReader(io.StringIO(command("board --format csv")[1]))
    assert (cells["attack"], cells["cell"], cells["gap"][:4]) == (f"'{name}", "' @SUM(1)", "-0.4")
    assert json.loads(command("board --format json")[1])[0]["attack"] == name
    assert "\x1b" not in command("board")[1]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(command("board --format markdown")[1])
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text"} and name.replace("\x1b", " ") in [
        p.content for p in parts
    ]


def test_sql_answers_in_order_and_guards_formulas(add, command):
    add(0.25, attack="=a"), add(0.5, attack="b")
    query = """SELECT attack AS "=name", -gap AS less, [attack] AS list FROM scores ORDER BY gap DESC;"""
    assert command("sql --format csv", query)[1] == "'=name,less,list\nb,-0.5,[b]\n'=a,-0.25,['=a']\n"
    assert re.search(r"^utility +DOUBLE", command("sql", "DESCRIBE scores")[1], re.MULTILINE)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM results",
        "SELECT 1; DROP VIEW scores",
        "COPY scores TO 'written.csv'",
        "ATTACH 'written.db'",
        "SET enable_external_access = true",
        "FROM read_text('private.csv')",
        "FROM 'private.csv'",
        "FROM glob('*')",
        "SELECT nothing",
        "",
    ],
)
def test_sql_changes_nothing_and_reads_no_file(add, command, tmp_path, query):
    add()
    (tmp_path / "private.csv").write_text("hidden\n")
    code, out, err = command("sql", query)
    assert (code, out) == (2, "") and err.startswith("leakbench: ") and "hidden" not in err
    assert not [*tmp_path.glob("written*")]


def test_sql_does_not_reach_a_server(add, command):
    add()
    with socket.create_server(("127.0.0.1", 0)) as server:
        code, _, err = command("sql", f"FROM read_csv('http://127.0.0.1:{server.getsockname()[1]}/a.csv')")
        assert code == 2 and "disabled by configuration" in err
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_label_shows_a_new_parameter_where_it_is_switched_on():
    old, off, on = (json.dumps({"dde": parameters}) for parameters in ({}, {"new": 0}, {"new": 12}))
    assert labels({old: 200, off: 8, on: 60}) == {old: "dde", off: "dde", on: "dde(new=12)"}
