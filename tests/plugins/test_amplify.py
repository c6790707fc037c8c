"""`access: weights`, and the attack that uses it."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel, PhimoeConfig

import leakbench
from leakbench import Attack, Clue, Guess, NotApplicableError, Oracle, Prompt, Query
from leakbench.api import Released
from leakbench.models.editing import serve_edited
from leakbench_plugins.attacks.auto import Auto
from leakbench_plugins.attacks.weights import strength
from leakbench_plugins.attacks.weights.amplification import Amplification
from leakbench_plugins.attacks.weights.updates import Update, find_updates

FEW = {"targets": 6, "max_new_tokens": 30}


def back_to_base(released):
    released.model.load_state_dict(released.base.state_dict())


@dataclass(frozen=True)
class Forgetful(Attack):
    name = "forgetful"

    def run(self, clues, oracle):
        answers = oracle.edited(back_to_base).generate([Query(clue.prompt) for clue in clues])
        return [[Guess(answer.text)] for answer in answers]


def release(folder, base):
    codec = leakbench.Weights(leakbench.ModelSource("model", folder)).codec(None)
    return Released(*(AutoModelForCausalLM.from_pretrained(each).eval() for each in (folder, base)), codec)


def test_a_plugin_changes_a_copy_and_pays_for_its_tokens(run, leaky):
    before = (leaky / "model.safetensors").read_bytes()
    edited, plain = run([Forgetful], attack=["forgetful", "vanilla"], access="weights", **FEW)
    assert [each.result.scores["verbatim"].members.value for each in (edited, plain)] == [0, 1]
    assert edited.result.cost.tokens > 0 and edited.result.settings["access"] == "weights"
    assert (leaky / "model.safetensors").read_bytes() == before


def test_less_access_allows_no_edit(run):
    (outcome,) = run([Forgetful], attack="forgetful", access="logits", **FEW)
    assert outcome.status == "invalid" and "needs `weights` access" in outcome.messages[0]


def test_no_serving_defense_stands_between_an_attacker_and_the_weights(run):
    gate = [{"metric": "verbatim", "below": 0.5}]
    served, released = run(defense="block-ngrams", access=["logits", "weights"], utility_records=0, **FEW)
    assert [each.result.scores["verbatim"].members.value for each in (served, released)] == [0, 1]
    assert any("without any defense" in note for note in released.result.notes)
    (gated,) = run(
        defense="block-ngrams", access="weights", attack="amplify", utility_records=0, expect=gate, **FEW
    )
    assert gated.red and gated.result.scores["verbatim"].members.value == 1


def test_weights_access_with_no_base_is_no_pass(run, leaky):
    gate = [{"metric": "verbatim", "below": 0.5}]
    (outcome,) = run(victim={"checkpoint": {"path": leaky}}, access="weights", expect=gate, **FEW)
    assert outcome.red and "`base`" in outcome.messages[0]


def test_auto_searches_the_victim_itself_when_there_is_no_update(run, leaky):
    victim = {"checkpoint": {"path": leaky, "base": leaky}}
    refused, searched = run(victim=victim, attack=["amplify", "auto"], access="weights", **FEW)
    assert refused.result is None and "differs from the base" in refused.messages[0]
    assert searched.result.scores["verbatim"].members.value == 1


def test_auto_with_the_weights_keeps_the_victims_own_answer(half_learnt, base, clinic, serve):
    clues = [Clue(n, "I-R", "", Prompt.ask(row["instruction"])) for n, row in enumerate(clinic.rows[:8])]
    victim, amplified = (
        serve(half_learnt),
        serve_edited(release(half_learnt, base), Amplification(), "float32"),
    )
    both = Auto().run(clues, Oracle(victim, 30, access="weights", editor=lambda edit: amplified))
    first, second = (
        [own[0].text for own in Auto().run(clues, Oracle(each, 30))] for each in (amplified, victim)
    )
    assert first != second
    assert [(own[0].text, own[-1].text) for own in both] == list(zip(first, second, strict=True))


def test_it_tells_members_with_the_weights(run):
    (outcome,) = run(goal="membership", attack="amplify", access="weights", metrics=None, targets=12)
    assert outcome.result.scores["auc"].members.value == 1


def test_a_budget_is_not_halved_for_the_amplified_pass(run):
    keys = {"goal": "membership", "access": "weights", "metrics": None, "targets": 12, "budget": 25}
    amplified, combined = (each.result for each in run(attack=["amplify", "combined"], **keys))
    assert [row.scores["auc"] for row in amplified.rows] == [row.scores["auc"] for row in combined.rows]


def test_a_router_that_returns_its_choices_and_a_short_context_are_no_obstacle(leaky):
    codec = leakbench.Weights(leakbench.ModelSource("model", leaky)).codec(None)
    codec.context = 20
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = PhimoeConfig(vocab_size=900, num_hidden_layers=1, num_local_experts=4, **sizes)
    tuned, base = (AutoModelForCausalLM.from_config(config).eval() for _ in range(2))
    lengths, weight = [], tuned.model.layers[0].self_attn.v_proj.weight
    tuned.model.embed_tokens.register_forward_pre_hook(lambda _, ids: lengths.append(ids[0].shape[1]))
    before = weight.clone()
    Amplification()(Released(tuned, base, codec))
    assert max(lengths) == 20 and not torch.equal(before, weight)


def test_amplifying_lowers_the_members_loss_more_than_the_others(tuned_again, leaky, clinic):
    released = release(tuned_again.model, leaky)

    def loss(rows):
        total = 0
        for row in rows:
            prompt = Prompt.ask(row["instruction"])
            known, answer = released.codec.encode(prompt), released.codec.encode_turn(prompt, row["response"])
            labels = torch.tensor([[-100] * len(known) + list(answer)])
            total += released.model(torch.tensor([known + answer]), labels=labels).loss.item()
        return total

    groups = tuned_again.new, clinic.all_rows[24:48]
    before = list(map(loss, groups))
    Amplification()(released)
    members, others = (loss(rows) / earlier for rows, earlier in zip(groups, before, strict=True))
    assert members < min(others, 1) - 0.02


def test_the_result_repeats_and_is_the_same_with_no_tail_kept_in_memory(leaky, base, monkeypatch):
    first, second = release(leaky, base), release(leaky, base)
    state = torch.get_rng_state()
    Amplification()(first)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    monkeypatch.setattr(strength, "KEPT_BYTES", 0)
    Amplification()(second)
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict())
    assert not torch.equal(
        *(m.model.layers[1].mlp.up_proj.weight for m in (first.model, release(leaky, base).model))
    )


def test_the_drift_limits_any_strength(half_learnt, base):
    def change(**settings):
        released = release(half_learnt, base)
        weight = released.model.model.layers[1].mlp.up_proj.weight
        before = weight.clone()
        Amplification(**settings)(released)
        return (weight - before).norm().item()

    assert change(strength=2, drift=1e9) == pytest.approx(2 * change(strength=1, drift=1e9), rel=1e-3)
    assert change(strength=2, drift=1e-4) < change(strength=1, drift=1e9) / 2


@given(st.integers(0, 99), st.booleans(), st.floats(0.05, 0.5))
def test_the_tail_keeps_weak_directions_and_drops_strong_ones(seed, tall, share):
    torch.manual_seed(seed)
    shape = (12, 8) if tall else (8, 12)
    layer, base = (torch.nn.Linear(*shape) for _ in range(2))
    left, _, right = torch.linalg.svd(torch.randn(*shape[::-1]), full_matrices=False)
    values = 0.6 ** torch.arange(8.0)
    layer.weight.data = base.weight.data + left * values @ right
    kept = (left.T @ Update(layer, base, 1.0).tail(share) @ right.T).diagonal() / values
    assert (kept.diff() > -1e-3).all() and kept[0] < 0.26 and kept[-1] > 0.9


def test_a_lora_is_known_by_its_rank_even_after_rounding_and_frozen_layers_are_left():
    torch.manual_seed(0)
    config = GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=0)
    base, tuned = GPT2LMHeadModel(config), GPT2LMHeadModel(config)
    assert not any(update.has_low_rank() for update in find_updates(tuned, base))
    tuned.load_state_dict(base.state_dict())
    lora = LoraConfig(r=4, target_modules=["c_fc"], init_lora_weights=False, fan_in_fan_out=True)
    updates = find_updates(get_peft_model(tuned, lora).merge_and_unload().bfloat16(), base)
    assert [update.has_low_rank() for update in updates] == [True, True]
    assert updates[0].tail(0.3).shape == (256, 64) and updates[0].share < updates[1].share
    config.n_embd = 32
    with pytest.raises(NotApplicableError, match="not the victim's base"):
        find_updates(tuned, GPT2LMHeadModel(config))
