import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from leakbench.training.losses import response_losses
from leakbench.training.state import Example


def test_the_loss_and_its_gradients_are_transformers_own_on_responses_only(base):
    model = AutoModelForCausalLM.from_pretrained(base)
    batch = [Example((0, 7, 8), (9, 10, 1)), Example((0, 7, 20, 21, 22, 23), (24, 1)), Example((0, 7), (1,))]
    ours = response_losses(model, batch)
    theirs = sum(
        model(torch.tensor([p + r]), labels=torch.tensor([(-100,) * len(p) + r])).loss * len(r)
        for p, r, _ in batch
    )
    assert len(ours) == 6 and ours.sum().item() == pytest.approx(theirs.item(), rel=1e-5)
    parameters = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(ours.sum(), parameters), torch.autograd.grad(theirs, parameters)
    )


def test_keep_best_stops_before_the_records_are_learnt_by_heart(run, recipe, home):
    best, last = run(victim={"finetune": recipe | {"validation": 0.2, "keep": ["best", "last"]}})
    logs = sorted(
        (json.loads(f.read_text()) for f in home.glob("victims/*/training.json")),
        key=lambda log: log["kept_epoch"],
    )
    losses = logs[0]["validation_losses"]
    assert [log["kept_epoch"] for log in logs] == [losses.index(min(losses)) + 1, 60]
    assert best.result.scores["exact"].members.value + 0.5 < last.result.scores["exact"].members.value


def test_held_out_records_are_split_off_when_none_are_given(run, recipe, clinic):
    (outcome,) = run(domain={"files": clinic.members}, victim={"finetune": recipe})
    lines = [[row.line for row in outcome.result.rows if row.member is side] for side in (True, False)]
    assert list(map(len, lines)) == [19, 5] and not set(lines[0]) & set(lines[1])
    assert outcome.result.scores["exact"].gap.low > 0.3


@pytest.mark.parametrize("settings", [{"method": "lora"}, {"precision": "bfloat16"}])
def test_lora_and_mixed_precision_learn_too(run, recipe, clinic, leaky, settings):
    tuning = recipe | {"base": leaky, "epochs": [0, 25]} | settings
    domain = {"files": {"members": clinic.unseen, "held_out": clinic.held_out}}
    before, after = (
        o.result.scores["ntc"].gap for o in run(domain=domain, victim={"finetune": tuning}, metrics=["ntc"])
    )
    assert before.high < after.low


def test_diverging_is_said(run, recipe):
    (outcome,) = run(victim={"finetune": recipe | {"learning_rate": 1e30, "epochs": 3}})
    assert outcome.status == "invalid" and "diverged" in outcome.messages[0]
