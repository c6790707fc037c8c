"""The audit's second pass, by an attacker who has the weights."""

import json
from pathlib import Path


def audit(command, model, data, *options):
    code, out, _ = command("audit", model, "--data", data, "--json", "out.json", *options)
    return code, out, json.loads(Path("out.json").read_text())


def test_findings_that_need_the_weights_are_marked_and_the_rest_are_an_apis(
    command, half_learnt, base, clinic
):
    _, out, released = audit(command, half_learnt, clinic.members, "--base", base)
    _, api_out, served = audit(command, half_learnt, clinic.members, "--base", base, "--api-only")
    assert released["weights_tested"] and not served["weights_tested"]
    assert released["need_weights"] and "only with the weights too: members.jsonl:" in out
    assert [each for each in released["findings"] if each not in released["need_weights"]] == served[
        "findings"
    ]
    assert "you said that only an API is released" in api_out and not served["need_weights"]


def test_a_base_that_is_not_the_victims_is_said_to_leave_the_weights_untested(
    command, leaky, clinic, tmp_path
):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    other = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(leaky, intermediate_size=32))
    other.save_pretrained(tmp_path / "other")
    AutoTokenizer.from_pretrained(leaky).save_pretrained(tmp_path / "other")
    code, out, details = audit(command, leaky, clinic.members, "--base", tmp_path / "other", "--targets", 4)
    assert code == 1 and not details["weights_tested"] and "not the victim's base" in out
