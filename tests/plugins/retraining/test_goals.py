import shutil

import pytest

from leakbench import Attempt, Clue, Guess, Message, Prompt, Record, Target
from leakbench_plugins.goals.performance import extra
from leakbench_plugins.goals.performance.copies import extracted
from leakbench_plugins.goals.performance.exam import Exam

SMALL = {"metrics": None, "targets": 12, "max_new_tokens": 48}
COPY = {"epochs": 4, "learning_rate": 5e-3, "records": 16}


@pytest.fixture
def finetune(recipe):
    """A victim that has learnt the notes' style, and not the notes."""
    return {"finetune": recipe | {"epochs": 8}}


def test_a_copy_recovers_some_of_the_gain_on_records_that_no_copy_saw(run, finetune, home, monkeypatch):
    taken, take = [], Exam._take
    monkeypatch.setattr(Exam, "_take", lambda exam, model: taken.append(model) or take(exam, model))
    goal = {"retraining": COPY | {"epochs": [2, 6]}}
    short, long = (outcome.result for outcome in run(victim=finetune, goal=goal, **SMALL))
    assert set(long.scores) == {"gain", "victim_gain", "recovered"}
    assert 0 < short.scores["gain"].members.low < long.scores["gain"].members.low
    gain, whole, share = (long.scores[name] for name in ("gain", "victim_gain", "recovered"))
    assert share.held_out.value == pytest.approx(gain.held_out.value / whole.members.value)
    assert gain.members != gain.held_out
    assert any(note.startswith("benchmark has no value") for note in long.notes)
    assert len(taken) == 2 + 4  # the base and the victim once, and two copies a cell

    (attacked,) = run(victim=finetune, targets=12)
    assert not {(r.file, r.line) for r in attacked.result.rows} & {(r.file, r.line) for r in long.rows}

    trained = sorted(home.glob("victims/*/config.json"))
    (again,) = run(victim=finetune, goal={"retraining": COPY | {"epochs": 6}}, budget=999, **SMALL)
    assert not again.stored and again.result.scores == long.scores
    assert sorted(home.glob("victims/*/config.json")) == trained and len(taken) == 6


def test_a_victim_with_no_gain_has_no_share_and_cannot_pass_a_gate_on_it(run, leaky):
    keys = SMALL | {"victim": {"checkpoint": {"path": leaky, "base": leaky}}, "goal": {"retraining": COPY}}
    (outcome,) = run(**keys)
    assert set(outcome.result.scores) == {"gain", "victim_gain"}
    assert any("no clear gain" in note for note in outcome.result.notes)
    (gated,) = run(**keys, expect=[{"metric": "recovered", "below": 0.5}])
    assert gated.red and "no clear gain" in gated.messages[0]


@pytest.mark.parametrize("benchmark_name", ["gsm8k", "humaneval"])
def test_a_benchmark_is_scored_for_all_four_models(run, sums, benchmark_name):
    pytest.importorskip("lm_eval")
    if benchmark_name == "humaneval" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    goal = COPY | {"benchmark": benchmark_name, "problems": 2, "max_tokens": 8, "keep": "best"}
    (outcome,) = run(goal={"retraining": goal}, **SMALL)
    assert outcome.result, outcome.messages
    scores = outcome.result.scores
    assert scores["benchmark"].held_out.high > 0.5  # two problems say little
    assert scores["base_benchmark"].members.value == scores["victim_benchmark"].members.value == 0


@pytest.mark.parametrize("goal", ["retraining", "utility"])
def test_what_is_missing_is_named_before_any_training(run, finetune, home, tmp_path, monkeypatch, goal):
    pytest.importorskip("human_eval")
    keys = SMALL | {"victim": finetune, "goal": {goal: {"benchmark": "humaneval"}}}
    monkeypatch.setenv("PATH", str(tmp_path))
    (outcome,) = run(**keys)
    assert outcome.status == "invalid" and "apt install bubblewrap" in outcome.messages[0]
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    (outcome,) = run(**keys)
    assert outcome.status == "invalid" and "extra `retrain`" in outcome.messages[0]
    assert not list(home.glob("victims/*/config.json"))


def test_retraining_refuses_the_reverse_direction(run):
    (outcome,) = run(**SMALL | {"goal": "retraining", "type": "R-I"})
    assert outcome.result is None and "type: I-R" in outcome.messages[0]


def test_the_control_cannot_take_every_held_out_record(run, clinic, finetune):
    domain = {"files": {"members": clinic.held_out, "held_out": clinic.members}}
    (outcome,) = run(domain=domain, victim=finetune, goal="retraining", metrics=None)
    assert outcome.status == "invalid" and "lower `targets`" in outcome.messages[0]


def test_every_guess_is_a_pair_with_its_completed_clue_and_no_true_answer():
    messages = (Message("user", "hello"), Message("assistant", "true text"), Message("user", "add _ up"))
    target = Target(Clue(0, "I-R", "add _ up", Prompt(messages)), "truth", Record(messages), True)
    records = extracted(Attempt(target, (Guess(" one"), Guess("two", clue="add it up"))))
    assert [record.text for record in records] == ["add _ up\none", "add it up\ntwo"]


def test_utility_falls_with_temperature_and_the_defense_leaves_greedy_alone(run, sums):
    pytest.importorskip("lm_eval")
    goal = {"temperature": [0, 2], "records": 24, "max_tokens": 32, "benchmark": "gsm8k", "problems": 2}
    results = [outcome.result for outcome in run(goal={"utility": goal}, defense=["off", "on"], metrics=None)]
    greedy, greedy_defended, hot, hot_defended = results
    assert greedy.rows == greedy_defended.rows
    assert hot.rows != hot_defended.rows
    assert hot.scores["quality"].members.high < greedy.scores["quality"].members.low
    (places,) = {tuple((row.file, row.line, row.member) for row in result.rows) for result in results}
    assert len(set(places)) == 24 + 2
    assert set(hot.scores) == {"quality", "benchmark"} and hot.cost.queries == 0
