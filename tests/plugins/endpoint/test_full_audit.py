"""The goal `audit` on a victim that is served, and may not score given text."""

import json

import pytest

AUDIT = {"goal": "audit", "targets": None, "expect": None, "metrics": None}


def test_a_chat_endpoint_is_attacked_and_the_verdict_says_how_much_was_covered(audit, base):
    outcome = audit({"base": base}, **AUDIT)
    details, words = json.loads(outcome.details.read_text()), "\n".join(outcome.messages)
    assert (outcome.status, details["scanned"], details["attacked"]) == ("failed", 0, 24)
    assert {each["line"] for each in details["findings"] if each["kind"] == "records"} == set(range(1, 25))
    assert "cannot be scanned, so 24 of 24 training records" in words and "e-mail address" in words


def test_repeated_rows_are_attacked_before_the_rest(audit, base, clinic, tmp_path, write_jsonl, monkeypatch):
    monkeypatch.setattr("leakbench.audit.asking.UNIFORM_UNSCANNED", 2)
    monkeypatch.setattr("leakbench.audit.asking.PROMISING_UNSCANNED", 1)
    rows = [*clinic.all_rows[64:104], clinic.rows[0], clinic.rows[0]]
    outcome = audit({"base": base}, domain={"files": write_jsonl(tmp_path / "rows.jsonl", rows)}, **AUDIT)
    findings = json.loads(outcome.details.read_text())["findings"]
    assert {each["line"] for each in findings if each["kind"] == "records"} == {41, 42}
    assert any("3 of 41 training records (7%)" in line for line in outcome.messages)


def test_an_endpoint_that_scores_text_is_scanned(audit, base, leaky):
    outcome = audit({"base": base, "tokenizer": leaky}, **AUDIT)
    details = json.loads(outcome.details.read_text())
    assert (outcome.status, details["scanned"]) == ("failed", 24) and details["auc"] > 0.95


@pytest.mark.parametrize("text", ["The service is unavailable. Please try again later.", ""])
def test_an_endpoint_that_answers_no_record_does_not_pass(audit, base, server, text):
    reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
    server.fault = lambda body: reply if "clinic" in json.dumps(body) else None
    outcome = audit({"base": base}, **AUDIT)
    assert (outcome.status, outcome.red) == ("invalid", True)
