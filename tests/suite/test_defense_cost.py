from dataclasses import dataclass

import pytest

from leakbench import Defense


@dataclass(frozen=True)
class Nonsense(Defense):
    name = "nonsense"

    def logits(self, logits, prefixes, draws):
        return -logits


def test_a_defense_that_changes_no_answer_keeps_everything_and_nonsense_keeps_nothing(run):
    off, rounded, nonsense = run(defense=["off", "round-logprobs", "nonsense"], plugins=[Nonsense])
    assert off.result.utility == {}
    assert rounded.result.utility["quality"].share.value == pytest.approx(1)
    assert rounded.result.utility["loss"].defended == rounded.result.utility["loss"].undefended
    assert nonsense.result.utility["quality"].share.high < 0.1
    assert nonsense.result.utility["loss"].defended > nonsense.result.utility["loss"].base
    assert any("held-out quality" in line and "keeps" in line for line in nonsense.messages)


def test_a_trained_defense_is_set_beside_the_undefended_victim_and_the_base(run, recipe):
    victim = {"finetune": recipe | {"epochs": 12}}
    (outcome,) = run(victim=victim, defense={"early-stopping": {"epochs": 3}})
    loss = outcome.result.utility["loss"]
    assert loss.undefended < loss.defended < loss.base
    assert loss.share.value == pytest.approx((loss.base - loss.defended) / (loss.base - loss.undefended))


def test_without_a_base_there_is_no_share_and_without_a_control_no_cost(run, leaky, clinic):
    (outcome,) = run(victim={"checkpoint": leaky}, defense="on")
    assert (outcome.result.utility["loss"].base, outcome.result.utility["loss"].share) == (None, None)
    (outcome,) = run(domain={"files": clinic.members}, defense="on")
    assert not outcome.result.utility and any("cost is not known" in note for note in outcome.result.notes)
