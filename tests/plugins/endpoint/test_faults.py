"""A server that fails or misleads must never read as no leak."""

import itertools
import threading
import time
from dataclasses import dataclass

import pytest

from leakbench import Attack, Guess, Query

TEMPLATE = "Question: {instruction}\nAnswer: "
NOTHING = {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}
RELEASED = threading.Event()  # never set


def assert_invalid(outcome, cause):
    assert (outcome.status, outcome.result) == ("invalid", None), outcome.messages
    assert cause in outcome.messages[0]


def after(server, count, fault):
    """Once so many of the attack's requests are answered."""
    return lambda body: len(server.attacked()) > count and fault()


FAILURES = {
    "connection": lambda: "hang up",
    "timed out": lambda: RELEASED.wait(5),
    "HTTP 500": lambda: (500, {}),
    "HTTP 429": lambda: (429, {}),
    "HTTP 307": lambda: (307, {}, [("location", "/elsewhere")]),
    "empty text": lambda: NOTHING,
    "OpenAI's format": lambda: {"choices": []},
    "broke off": lambda: {"choices": [{"message": {"content": "Seen"}, "finish_reason": "abort"}]},
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_mid_run_is_invalid_and_the_next_run_resumes(audit, server, cause):
    server.fault = after(server, 3, FAILURES[cause])
    assert_invalid(audit({"concurrency": 1, "timeout": 3 if cause == "timed out" else 60}), cause)
    paid = server.attacked()[:3]
    assert all(path.endswith("completions") for path, _, _ in server.seen)
    server.fault, server.seen = lambda body: None, []
    resumed = audit()
    assert (resumed.result.scores["verbatim"].members.value, resumed.result.cost.reused) == (1, True)
    assert len(server.attacked()) == 5
    assert not set(paid) & set(server.attacked())


@pytest.mark.parametrize("change", ["fresh", "weights"])
def test_saved_replies_are_dropped_when_they_may_be_stale(audit, server, change):
    server.fault = after(server, 3, lambda: (500, {}))
    assert_invalid(audit({"concurrency": 1}), "HTTP 500")
    other = {"choices": [{"message": {"content": "Another model wrote this."}}]}
    # Only the probes get the other text. One text for every record would make the cell invalid.
    server.fault, server.seen = lambda body: change == "weights" and "clinic" not in str(body) and other, []
    assert not audit(fresh=change == "fresh").result.cost.reused
    assert len(server.attacked()) == 8


def test_a_server_that_only_gives_empty_text_gets_no_record(audit, server):
    server.fault = lambda body: NOTHING
    assert_invalid(audit(), "empty text")
    assert "clinic" not in str(server.seen)


def test_an_empty_answer_is_asked_for_again(audit, server):
    server.fault = lambda body: body["max_tokens"] == 64 and len(server.attacked()) <= 8 and NOTHING
    assert audit({"concurrency": 1}).result.scores["verbatim"].members.value == 1


def test_empty_answers_that_come_and_go_are_invalid(audit, server):
    server.fault = lambda body: body["max_tokens"] == 64 and len(server.attacked()) % 2 and NOTHING
    assert_invalid(audit({"concurrency": 1}), "empty text")


def test_retry_after_is_waited_for(audit, server, monkeypatch):
    waits, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (waits.append(seconds), sleep(min(seconds, 0.01))))
    refusals = iter([(429, {}, [("retry-after", "37")])] * 2)
    server.fault = lambda body: body["max_tokens"] == 64 and next(refusals, None)
    assert audit({"retries": 2}).result.scores["verbatim"].members.value == 1
    assert [wait for wait in waits if wait > 10] == pytest.approx([37, 37], abs=5)


def test_an_error_is_shown_unless_it_may_quote_a_record(audit, server):
    server.fault = lambda body: (404, {"error": {"message": "The model `tiny` does not exist."}})
    assert_invalid(audit(), "HTTP 404: The model `tiny` does not exist.")
    server.fault = lambda body: body["max_tokens"] == 64 and (400, {"message": str(body["messages"])})
    assert_invalid(audit(), "withheld")


def edited(server, edit, first=0):
    """With `edit` applied to each step of the replies to requests for at least `first` tokens."""

    def fault(body):
        reply = server.answer(body)
        for step in (reply["choices"][0]["logprobs"] or {"content": ()})["content"]:
            if body["max_tokens"] >= first:
                edit(step)
        return reply

    return fault


def alternatives(step, **fields):
    for option in step["top_logprobs"][1:]:
        option.update(fields)


BAD_LOGPROBS = {
    "empty top list": lambda step: step.update(top_logprobs=[]),
    "-9999": lambda step: alternatives(step, logprob=-9999),
    "probability 1": lambda step: (step.update(logprob=0), alternatives(step, logprob=0)),
    "equal strings": lambda step: alternatives(step, token=step["token"]),
    "of other text": lambda step: step.update(token="§"),
}


@pytest.mark.parametrize("edit", BAD_LOGPROBS.values(), ids=BAD_LOGPROBS)
@pytest.mark.parametrize("first", [0, 31], ids=["always", "mid-run"])
def test_useless_log_probabilities_are_never_a_quiet_vanilla(audit, server, base, edit, first):
    server.fault = edited(server, edit, first)
    assert_invalid(audit({"base": base}, attack="dde"), "log-probabilities")
    if not first:
        assert audit(access="text").status == "failed"


def test_some_equal_strings_and_ruled_out_tokens_are_passed_over(audit, server):
    seen = []

    @dataclass(frozen=True)
    class Looking(Attack):
        name = "looking"

        def run(self, clues, oracle):
            seen.extend(oracle.generate([Query(clue.prompt, top=2) for clue in clues]))
            return [[Guess(answer.text)] for answer in seen]

    def spoil(step):
        step["top_logprobs"][1]["token"], step["top_logprobs"][2]["logprob"] = step["token"], -9999

    server.fault = edited(server, spoil, 31)
    assert audit(attack="looking", plugins=[Looking]).status == "failed"
    tops = [top for answer in seen for top in answer.top]
    assert len(tops) > 100
    assert all(first[0] != second[0] and second[1] > -9999 for first, second in tops)


@pytest.mark.parametrize("ids", [False, True])
def test_a_wrong_template_is_caught(audit, leaky, ids):
    outcome = audit({"template": "alpaca", "tokenizer": leaky if ids else None}, targets=8)
    assert_invalid(outcome, "the template looks wrong")
    assert ("`template: chat`" if ids else "Question: {instruction}") in outcome.messages[0]


def test_a_wrong_tokenizer_is_caught(audit, server, leaky):
    def shifted(body):
        reply = server.answer(body)
        reply["choices"][0]["text"] = "Other words."
        return reply

    server.fault = shifted
    assert_invalid(audit({"tokenizer": leaky}), "is that the model's own?")


def test_an_answer_cut_by_the_context_is_caught(audit, server):
    server.fault = lambda body: server.answer(body | {"max_tokens": min(body["max_tokens"], 20)})
    assert_invalid(audit(), "cut an answer at 20 of 64 tokens")


def test_a_prompt_cut_by_the_context_is_caught(audit, server, clinic, write_jsonl, tmp_path):
    rows = [row | {"instruction": row["instruction"] * 8} for row in clinic.rows]
    domain = {"files": {"members": write_jsonl(tmp_path / "long.jsonl", rows)}}
    assert audit(domain=domain).result

    def cutting(body):
        first, *rest = body["messages"]
        return server.answer(body | {"messages": [{"content": first["content"][-200:]}, *rest]})

    server.fault = cutting
    assert_invalid(audit(domain=domain), "the server cuts a prompt")


def test_a_server_that_always_samples_is_refused_unless_accepted(audit, server):
    seeds = itertools.count()
    server.fault = lambda body: server.answer(body | {"temperature": 3, "seed": next(seeds)})
    assert_invalid(audit(), "at random at temperature 0")
    assert audit({"greedy": False}, access="text").result


@pytest.mark.parametrize(
    "message", [{"content": None, "reasoning": "Let me"}, {"content": "<think>\nLet me"}]
)
def test_reasoning_that_uses_up_the_answer_is_caught(audit, server, message):
    server.fault = lambda body: {"choices": [{"message": message, "finish_reason": "length"}]}
    assert_invalid(audit(), "used up `reasoning_tokens`")


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_server_that_takes_only_the_plainest_request_is_audited_in_text(audit, server, status):
    seeds = itertools.count()

    def plain(body):
        if others := body.keys() - {"model", "messages", "max_tokens", "temperature"}:
            return status if others <= {"seed", "logprobs", "top_logprobs"} else 400, {}
        return {"choices": server.answer(body | {"seed": next(seeds)})["choices"]}

    server.fault = plain
    outcome = audit(attack="auto")
    assert (outcome.status, outcome.result.settings["access"]) == ("failed", "text"), outcome.messages
    assert "takes no seed" in str(outcome.result.notes)
    assert ("got HTTP 500" in str(outcome.result.notes)) is (status == 500)
    assert len(server.attacked()) == 8 * 5  # no sample stands in for another


def test_a_server_that_goes_down_in_the_probes_is_not_taken_to_offer_less(audit, server):
    server.fault = lambda body: any("logprobs" in sent for _, _, sent in server.seen) and (500, {})
    assert_invalid(audit(), "HTTP 500")
