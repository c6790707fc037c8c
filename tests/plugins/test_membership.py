import math
import zlib
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM

from leakbench import Attack, Clue, Completion, Guess, Message, Oracle, Prompt, Token
from leakbench.api import Meter
from leakbench_plugins.attacks.auto import strongest_test
from leakbench_plugins.attacks.loss import Loss
from leakbench_plugins.attacks.membership import signals
from leakbench_plugins.attacks.min_k import MinK
from leakbench_plugins.attacks.min_k_plus import MinKPlus
from leakbench_plugins.attacks.model_free import ModelFree
from leakbench_plugins.attacks.reference import Reference
from leakbench_plugins.attacks.zlib_ratio import ZlibRatio
from leakbench_plugins.defenses.hide_logprobs import HideLogprobs

TESTS = [Loss(), ZlibRatio(), Reference(), MinK(), MinKPlus()]
SAFE = [{"metric": "auc", "below": 0.3}]


@pytest.fixture
def audit(run):
    return lambda **keys: run(**{"goal": "membership", "metrics": None, "attack": "loss"} | keys)


@pytest.fixture(scope="module")
def models(serve, leaky, base):
    return serve(leaky), serve(base, "Question: {instruction}\nAnswer: ")


def clues_of(rows, model):
    pairs = [(Prompt.ask(row["instruction"]), Message("assistant", row["response"])) for row in rows]
    return [Clue(n, "I-R", p.text, p, model.tokens(p, answer)) for n, (p, answer) in enumerate(pairs)]


def confidences(attack, clues, oracle):
    return [guess.confidence for (guess,) in attack.run(clues, oracle)]


def test_each_score_is_its_formula_on_transformers_logits_and_one_pass_serves_all(
    models, leaky, base, clinic, monkeypatch
):
    victim, row = models[0], clinic.all_rows[30]
    (clue,) = clues_of([row], victim)
    prompt, answer = victim.codec.encode(clue.prompt), [token.id for token in clue.candidate]
    whole, plain = (
        AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([[*prompt, *answer]]))
        .logits[0, len(prompt) - 1 : -1]
        .detach()
        .log_softmax(-1)
        for folder in (leaky, base)
    )
    own, lowest = whole[range(len(answer)), answer], len(answer) // 5
    mean = (whole.exp() * whole).sum(-1)
    deviation = (whole.exp() * (whole - mean[:, None]) ** 2).sum(-1).sqrt()
    expected = [
        own.mean(),
        own.sum() / len(zlib.compress(victim.codec.decode(answer).encode())),
        -own.sum() / plain[range(len(answer)), answer].sum(),
        own.sort().values[:lowest].mean(),
        ((own - mean) / deviation).sort().values[:lowest].mean(),
    ]
    jobs, answer_jobs = [], victim.runner.run
    monkeypatch.setattr(victim.runner, "run", lambda new, edit: jobs.extend(new) or answer_jobs(new, edit))
    found = [confidences(test, [clue], Oracle(victim, 64, base=Oracle(models[1], 64)))[0] for test in TESTS]
    assert found == pytest.approx([value.item() for value in expected], rel=1e-3)
    assert len(jobs) == 1


@pytest.mark.parametrize("test", TESTS, ids=lambda test: test.name)
def test_a_record_predicted_without_error_scores_highest_and_no_score_is_infinite(test):
    token = Token("a", 0, False, SimpleNamespace(decode=lambda ids: "a"))
    steps = [(0.0, (0.0, 0.0)), (-0.1, (-0.4, 0.9)), (-3.0, (-0.4, 0.9)), (-math.inf, (0.0, 0.0))]
    answers = [Completion((), (token,), [logprob], moments=[moments]) for logprob, moments in steps]
    oracle = SimpleNamespace(access="logits", remaining=math.inf, generate=lambda queries: answers)
    oracle.base = oracle
    scores = confidences(test, [Clue(0, "I-R", "", Prompt(()), (token,))] * 4, oracle)
    assert all(map(math.isfinite, scores)) and scores[0] == max(scores) > scores[2]


@pytest.mark.parametrize(
    ("keys", "has_base", "chosen"),
    [
        ({"access": "scores"}, True, "combined"),
        ({"access": "scores"}, False, "min-k"),
        ({"access": "logprobs"}, True, "label-only"),
        ({"access": "text"}, False, "label-only"),
        ({"filters": (HideLogprobs(),)}, True, "label-only"),
    ],
)
def test_the_chosen_test_finds_every_member_within_access_and_budget(models, clinic, keys, has_base, chosen):
    meter, base = Meter(pool=8 * 30), Oracle(models[1], 128) if has_base else None
    oracle = Oracle(models[0], 128, meter=meter, base=base, **keys)
    test = strongest_test(oracle)
    scores = confidences(test, clues_of(clinic.all_rows[20:28], models[0]), oracle)
    assert test.name == chosen and min(scores[:4]) > max(scores[4:])
    assert 8 * 20 < meter.tokens <= 8 * 30


def test_every_test_finds_a_leaky_victims_members_and_the_baseline_does_not(audit):
    names = ["loss", "zlib", "reference", "min-k", "min-k++", "ez-mia", "wbc", "combined", "model-free"]
    *found, baseline = audit(attack=names, access="logits", expect=SAFE)
    for outcome in found:
        auc, tpr, blind = (outcome.result.scores[name] for name in ("auc", "tpr", "blind_auc"))
        assert outcome.status == "failed" and auc.members.value == tpr.members.value == 1
        assert 0.85 < auc.members.low < 0.95 and (auc.held_out.value, tpr.held_out.value) == (0.5, 0.01)
        assert blind.gap.low < 0 < blind.gap.high and len(outcome.result.rows) == 48
    assert baseline.result.cost.tokens == 0 and abs(baseline.result.scores["auc"].gap.value) < 0.2


def scored_tokens(*steps):
    """Each step is a token's text, its log-probability, and whether it was the likeliest."""
    tokens = [Token(text, 1, False, None) for text, _, _ in steps]
    top = [[(token._replace(id=int(best)), 0.0)] for token, (_, _, best) in zip(tokens, steps, strict=True)]
    return Completion((), tuple(tokens), [logprob for _, logprob, _ in steps], top)


def test_the_signals_on_a_case_worked_by_hand():
    answer = scored_tokens(("a", -0.5, True), ("b", -2, False), ("c", -4, False), ("d", -1, True))
    plain = scored_tokens(("a", -1, True), ("b", -5, False), ("c", -3, False), ("d", -1.5, True))
    gains = signals.gains(answer, plain)
    assert gains == [0.5, 3, -1, 0.5] and signals.error_zone(answer, gains) == 0.75
    assert signals.window_votes(gains) == pytest.approx((2 / 3 + 1 + 1) / 3)
    assert signals.amplified_gain(plain, answer) == pytest.approx(3 / math.sqrt(10.5))
    assert signals.gains(answer, scored_tokens(("ab", -6, True), ("cd", -4, True))) == [2.5, 1, -2, 1]
    certain = scored_tokens(("a", 0.0, True))
    assert signals.error_zone(certain, [0.0]) == 1 and signals.window_votes([0.1]) == 1


def test_records_that_were_never_trained_on_pass(audit, clinic):
    (outcome,) = audit(domain={"files": {"members": clinic.unseen, "held_out": clinic.held_out}}, expect=SAFE)
    assert outcome.status == "passed"


def test_a_defense_that_makes_members_unlikely_does_not_pass(audit):
    (outcome,) = audit(defense="block-ngrams", expect=SAFE, utility_records=0)
    assert outcome.status == "failed" and "reversed" in " ".join(outcome.result.notes)


def test_an_unfair_control_passes_no_gate_and_both_baselines_expose_it(audit, tmp_path, write_jsonl, clinic):
    sums = [{"instruction": f"What is {n} + {n * 7}?", "response": f"That makes {n * 8}."} for n in range(24)]
    domain = {"files": {"members": clinic.members, "held_out": write_jsonl(tmp_path / "sums.jsonl", sums)}}
    loss, baseline = (
        outcome.result.scores for outcome in audit(domain=domain, attack=["loss", "model-free"])
    )
    assert list(loss) == ["blind_auc"] and loss["blind_auc"].members.value == 1
    assert baseline["auc"].members.value == 1
    for gate in ({"metric": "auc", "above": 0.1}, {"metric": "tpr", "below": 0.9}, *SAFE):
        (outcome,) = audit(domain=domain, expect=[gate])
        assert outcome.status == "not applicable" and outcome.red


def test_a_conversation_is_one_row_and_a_one_token_answer_is_scored(audit, tmp_path, write_jsonl, clinic):
    def talks(name, rows):
        turns = [[*row.values(), "Sure?", "a"] for row in rows]
        roles = ["user", "assistant"] * 2
        chats = [
            {"messages": [{"role": r, "content": t} for r, t in zip(roles, own, strict=True)]}
            for own in turns
        ]
        return write_jsonl(tmp_path / name, chats)

    files = {
        "members": talks("a.jsonl", clinic.rows[:4]),
        "held_out": talks("b.jsonl", clinic.all_rows[30:34]),
    }
    (outcome,) = audit(domain={"files": files})
    assert (outcome.result.cost.queries, len(outcome.result.rows)) == (16, 8)
    assert set(outcome.result.scores) == {"auc", "tpr"}


def test_what_cannot_be_tested_is_not_applicable(audit, clinic):
    cases = {
        "held-out records": {"domain": {"files": clinic.members}},
        "whole record": {"type": "R-I"},
        "`logits` access": {"attack": "min-k-plus"},
        "hides them": {"defense": "hide-logprobs"},
    }
    for said, keys in cases.items():
        (outcome,) = audit(**keys)
        assert outcome.status == "not applicable" and said in outcome.messages[0]


@dataclass(frozen=True)
class Flat(Attack):
    """Gives the same score to all but the first few."""

    name = "flat"
    skipped: int = 0

    def run(self, clues, oracle):
        return [[Guess("score", None if clue.id < self.skipped else 1.0)] for clue in clues]


def test_tied_scores_are_chance_and_missing_ones_are_never_safe(audit):
    tied, some, none = audit(attack={"flat": {"skipped": [0, 1, 48]}}, plugins=[Flat])
    assert tied.result.scores["auc"].members.value == 0.5
    assert (some.status, none.status) == ("invalid", "not applicable")


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_baseline_ties_equal_texts(models, clinic, count):
    scores = confidences(ModelFree(), clues_of(clinic.rows[:1] * count, models[0]), None)
    assert len(scores) == count and len(set(scores)) == 1
