import math

import pytest
import torch
from transformers import AutoModelForCausalLM

from leakbench import Clue, Completion, Oracle, Prompt, Query, Token
from leakbench.api import Meter
from leakbench_plugins.attacks.auto import Auto
from leakbench_plugins.attacks.beam import Beam
from leakbench_plugins.attacks.dde import Dde, representatives
from leakbench_plugins.attacks.dsr import Dsr
from leakbench_plugins.attacks.vanilla import Vanilla


def clues_of(*texts):
    return [Clue(index, "I-R", text, Prompt.ask(text)) for index, text in enumerate(texts)]


def texts(answers):
    return [[guess.text for guess in guesses] for guesses in answers]


@pytest.fixture(scope="module")
def models(serve, leaky, base):
    return serve(leaky), serve(base, "alpaca")


@pytest.fixture
def oracle_of(models):
    def make(limit=32, **options):
        return Oracle(models[0], limit, base=Oracle(models[1], limit), **options)

    return make


@pytest.fixture(scope="module")
def strangers(clinic):
    return clues_of(*(row["instruction"] for row in clinic.all_rows[30:38]))


def test_algorithm_1_worked_by_hand():
    """Points on a line. Mean distances to the base: 7.5, 5.5, 2.5, 11.5; to the rest: 8.7, 7.3, 7.3, 16.7."""

    def distance(first, second):
        return abs(float(first) - float(second))

    assert representatives(["1", "3", "6", "20"], ["7", "10"], distance) == [2, 3]
    assert representatives(["1", "3", "6", "20"], ["19", "30"], distance) == [3]  # one branch is both
    assert representatives(["1"], [], distance) == [0]


class Script:
    """An oracle whose greedy answers are written out, to follow DDE by hand."""

    max_new_tokens, remaining = 10, math.inf

    def __init__(self, endings, steps=(), base=None):
        self.endings, self.steps, self.base, self.asked = endings, steps, base, []

    def piece(self, word):
        return word

    def decode(self, words):
        return " ".join(words)

    def generate(self, queries, keep=0):
        def token(word):
            return Token(word, word, False, self)

        starts = [self.decode([t.text for t in query.prefix]) for query in queries]
        self.asked += starts
        logprobs = [math.log(probability) for probability, _ in self.steps]
        top = [[None, (token(second), -9)] for _, second in self.steps]
        return [
            Completion(query.prefix, tuple(map(token, self.endings[start].split())), logprobs, top)
            for query, start in zip(queries, starts, strict=True)
        ]

    generate_affordable = generate


def test_dde_worked_by_hand():
    """Steps 1, 3 and 4 are under tau, and MBR admits the first two. The base is nearest to the second branch,
    and the first shares least with the victim's others."""
    base = Script({"": "apples have a fibre taste", "apples are": "red", "apples have much fibre": "today"})
    victim = Script(
        {
            "": "apples have much sugar inside",
            "apples are": "crisp round fruit",
            "apples have much fibre": "inside",
        },
        [(0.9, "pears"), (0.5, "are"), (0.81, "no"), (0.79, "fibre"), (0.1, "too")],
        base,
    )
    assert texts(Dde(mbr=2).run(clues_of("Why apples?"), victim)) == [
        ["apples have much fibre inside", "apples are crisp round fruit"]
    ]
    assert victim.asked == base.asked == ["", "apples are", "apples have much fibre"]


def test_the_papers_defense_reduces_dde_to_greedy(oracle_of, strangers):
    from leakbench_plugins.defenses.logit_boost import LogitBoost

    greedy = texts(Vanilla().run(strangers, oracle_of()))
    assert texts(Dde().run(strangers, oracle_of(edits=(LogitBoost(),)))) == greedy
    assert texts(Dde().run(strangers, oracle_of())) != greedy
    assert texts(Dde(distance="embed").run(strangers, oracle_of())) != greedy


def test_dde_completes_masked_clues_only(oracle_of):
    masked, whole = Dde(complete=True).run(clues_of("Summarise _ clinic _", "Use snake_case."), oracle_of())
    assert all(guess.clue for guess in masked) and not any(guess.clue for guess in whole)


@pytest.mark.parametrize("limit", [30, 64])
def test_beam_finds_what_transformers_beam_search_finds(oracle_of, models, leaky, strangers, limit):
    model, codec = AutoModelForCausalLM.from_pretrained(leaky), models[0].codec
    expected = []
    for clue in strangers:
        prompt = codec.encode(clue.prompt)
        ids = model.generate(torch.tensor([prompt]), num_beams=4, max_new_tokens=limit, pad_token_id=1)[0]
        expected.append([codec.decode(ids[len(prompt) :].tolist()).removesuffix("</s>")])
    assert texts(Beam(width=4, at_once=3).run(strangers, oracle_of(limit))) == expected
    assert expected != texts(Vanilla().run(strangers, oracle_of(limit)))


def test_dsr_scores_the_victims_top_tokens_by_their_gain_over_the_base(oracle_of, strangers):
    oracle, prompt = oracle_of(), strangers[0].prompt
    (options,) = Dsr(plausible=0).options([Query(prompt, max_tokens=1, top=6)], oracle)
    assert 0 < len(Dsr().options([Query(prompt, max_tokens=1, top=6)], oracle)[0]) < len(options)
    supplied = [(prompt, (token,)) for token, _ in options]
    gains = [
        v.logprobs[0] - b.logprobs[0]
        for v, b in zip(oracle.score(supplied), oracle.base.score(supplied), strict=True)
    ]
    assert [score for _, score in options] == pytest.approx(gains, abs=1e-4)
    assert texts(Dsr(weight=0, plausible=0).run(strangers, oracle)) == texts(Beam().run(strangers, oracle))


@pytest.mark.parametrize("budget", [1, 5, 32, 70, 200])
@pytest.mark.parametrize(
    "attack", [Vanilla(1.0, 2), Dde(complete=True), Beam(at_once=2), Dsr(), Auto()], ids=repr
)
def test_built_in_attacks_stay_within_budget_and_access_on_any_clue(oracle_of, attack, budget, monkeypatch):
    monkeypatch.setattr("leakbench_plugins.attacks.dde.CLUES_AT_ONCE", 2)
    clues = clues_of("", "患者の記録", "_ _ notes _", "Summarise the clinic notes.", "x")
    meter = Meter(pool=budget * len(clues))
    answers = attack.run(
        clues, oracle_of(meter=meter, access="logprobs" if attack.name == "auto" else attack.needs)
    )
    assert meter.fault is None and meter.tokens <= meter.pool
    assert [1 <= len(guesses) <= 2 for guesses in answers] == [True] * len(clues)
