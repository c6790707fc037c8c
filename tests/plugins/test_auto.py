import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from leakbench import Clue, Completion, Oracle, Prompt, Query
from leakbench.api import Meter
from leakbench_plugins.attacks.auto import Auto
from leakbench_plugins.attacks.beam import Beam
from leakbench_plugins.attacks.dsr import Dsr
from leakbench_plugins.attacks.guessing.restoring import looks_boosted, unboosted, unrounded
from leakbench_plugins.attacks.guessing.second_guess import best_rival
from leakbench_plugins.attacks.vanilla import Vanilla
from leakbench_plugins.defenses.hide_logprobs import HideLogprobs
from leakbench_plugins.defenses.logit_boost import LogitBoost


@pytest.fixture(scope="module")
def model(serve, leaky):
    return serve(leaky)


@pytest.fixture(scope="module")
def clues(clinic):
    texts = [row["instruction"] for row in clinic.all_rows[22:34]]
    return [Clue(index, "I-R", text, Prompt.ask(text)) for index, text in enumerate(texts)]


def firsts(answers):
    return [guesses[0].text for guesses in answers]


def test_by_default_it_gives_beams_answer_unless_the_greedy_one_is_likelier(model, clues):
    found, beam, greedy = (attack.run(clues, Oracle(model, 32)) for attack in (Auto(), Beam(), Vanilla()))
    for (ours,), (theirs,), (plain,) in zip(found, beam, greedy, strict=True):
        assert ours.text == theirs.text or (ours.text == plain.text and ours.confidence > theirs.confidence)


def test_a_gate_against_leaks_gets_second_guesses(run):
    gates = None, [{"metric": "verbatim", "below": 0.5}]
    outcomes = [run(attack="auto", targets=2, max_new_tokens=30, expect=gate)[0] for gate in gates]
    assert [each.result.settings["attack"]["auto"]["second"] for each in outcomes] == [None, 0.15]


def test_with_a_margin_it_finds_an_answer_as_likely_as_beams_for_fewer_tokens(model, clues):
    ours, theirs = Meter(), Meter()
    found = Auto(margin=3).against_leaks().run(clues, Oracle(model, 32, meter=ours))
    beam = Beam().run(clues, Oracle(model, 32, meter=theirs))
    assert ours.tokens < theirs.tokens
    assert firsts(found) != firsts(Vanilla().run(clues, Oracle(model, 32)))
    assert sum(a[0].confidence for a in found) == pytest.approx(sum(b[0].confidence for b in beam), rel=0.01)
    assert {len(guesses) for guesses in found} == {1, 2} and len(found[0]) == 1  # a member leaves no doubt


def test_the_order_of_the_clues_changes_no_guess(model, clues):
    forth, back = (Auto().run(order, Oracle(model, 32)) for order in (clues, clues[::-1]))
    assert [[guess.text for guess in own] for own in forth] == [
        [guess.text for guess in own] for own in back[::-1]
    ]


@pytest.mark.parametrize(
    "limits", [{"access": "text"}, {"filters": (HideLogprobs(),)}, {"meter": Meter(12 * 32)}]
)
def test_with_less_it_still_gives_the_greedy_answer_and_a_confidence(model, clues, limits):
    found = Auto().run(clues, Oracle(model, 32, **limits))
    assert firsts(found) == firsts(Vanilla().run(clues, Oracle(model, 32)))
    assert found[0][0].confidence > min(guesses[0].confidence for guesses in found)


def test_a_boost_is_noticed_and_only_a_boost(model, clues):
    queries = [Query(clue.prompt, top=2) for clue in clues]
    assert looks_boosted(Oracle(model, 32, edits=(LogitBoost(),)).generate(queries))
    assert not looks_boosted(Oracle(model, 32).generate(queries))
    assert not looks_boosted([Completion((), (), [-0.001] * 100)])


@given(st.lists(st.floats(-8, 8), min_size=3, max_size=8), st.floats(0, 0.99))
def test_unboosting_gives_a_distribution_with_the_same_ranks_and_ratios(logits, draw):
    true = torch.tensor([sorted(logits, reverse=True)], dtype=torch.float64)
    shown = LogitBoost().logits(true, [()], torch.tensor([draw])).log_softmax(-1)[0].tolist()
    restored = [logprob for _, logprob in unboosted(list(enumerate(shown)))]
    assert (
        sum(map(math.exp, restored)) == pytest.approx(1)
        and restored[1] - 1e-9 <= restored[0] <= shown[0] + 1e-9
    )
    assert restored[1] - restored[2] == pytest.approx((true[0, 1] - true[0, 2]).item(), abs=1e-6)


def test_a_top_token_that_was_rounded_up_gets_what_the_others_leave():
    assert unrounded([("a", 0.0), ("b", -2.0)])[0][1] == pytest.approx(math.log(1 - math.exp(-2)))
    assert unrounded([("a", -0.3), ("b", -2.0)]) == [("a", -0.3), ("b", -2.0)]


def test_the_second_guess_is_no_variation_of_the_first():
    first, other = " ".join("abcdefghijklmn"), " ".join("opqrstuvwxyz12")
    texts = [first, f"{first} again", "short", other, f"{other} too"]
    assert best_rival(texts, [4, 3, 1, 1, 1]) == (3, pytest.approx(0.2))
    assert best_rival(texts[:2], [1, 1]) == (0, 0)


def test_offered_a_base_its_second_guess_is_what_the_base_would_not_say(model, clues, serve, base):
    oracle = Oracle(model, 32, base=Oracle(serve(base, "alpaca"), 32))
    found = Auto().run(clues, oracle)
    assert firsts(found) == firsts(Auto().run(clues, Oracle(model, 32)))
    assert [guesses[1].text for guesses in found] == firsts(Dsr(width=3).run(clues, oracle))
