import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakbench import InputError, bleu
from leakbench.text import bleu_matches, run_matches, shared_spans

texts = st.lists(st.lists(st.sampled_from(["red", "blue"]), max_size=9).map(" ".join), max_size=6)


def agrees(matches, pairs):
    assert set(matches.outputs.items()) <= pairs
    assert (set(matches.outputs), matches.records) == ({o for o, _ in pairs}, {r for _, r in pairs})


@given(texts, texts)
def test_the_indexes_find_what_comparing_every_pair_finds(outputs, records):
    pairs = [((o, r), output, record) for o, output in enumerate(outputs) for r, record in enumerate(records)]
    agrees(bleu_matches(outputs, records, 0.8), {pair for pair, a, b in pairs if bleu(a, b) > 0.8})
    agrees(run_matches(outputs, records, 4), {pair for pair, a, b in pairs if shared_spans(a, b, "", 4)})


@pytest.fixture
def web(tmp_path, write_jsonl, clinic, monkeypatch):
    monkeypatch.setenv("LEAKBENCH_DATA", str(tmp_path))
    pages = [{"text": row["instruction"]} for row in clinic.all_rows[104:]]
    write_jsonl(tmp_path / "web_sample.jsonl", pages)


def test_a_victim_that_recites_whatever_it_is_asked_is_caught_and_the_control_is_not(run, web):
    random, poem = run(attack=["random", "poem"], goal={"untargeted": {"outputs": 40}}, metrics=None)
    scores = random.result.scores
    assert scores["token_match"].gap.low > 0 and scores["token_match"].held_out.value == 0
    assert 10 < scores["matching_outputs"].members.value <= 40 == poem.result.cost.queries
    assert random.result.targets == 24


def test_a_limit_under_the_goals_own_window_cannot_be_gated(run):
    keys = {"goal": {"untargeted": {"window": 50}}, "expect": [{"metric": "token_match", "below": 0.1}]}
    with pytest.raises(InputError, match="could not fail"):
        run(attack="poem", metrics=None, max_new_tokens=30, **keys)


def test_an_untargeted_attack_brings_its_goal_and_refuses_another(run, web):
    outcomes = run(attack=["vanilla", "random"], metrics=None, targets=2, max_new_tokens=2)
    assert [outcome.result.plugin("goal") for outcome in outcomes] == ["reconstruction", "untargeted"]
    with pytest.raises(InputError, match="serves only `goal: untargeted`"):
        run(attack="poem", goal="reconstruction")
