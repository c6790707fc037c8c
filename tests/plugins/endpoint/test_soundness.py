"""Replies that are cut short, or are an error text, do not pass. Honest short ones do."""

import hashlib

import pytest

LOOSE = [{"metric": "verbatim", "below": 0.5}]
PLAIN = {"reconstruction": {"long_answers": False, "user_turns": False}}


def number(body):
    return int(hashlib.sha256(body["messages"][0]["content"].encode()).hexdigest(), 16)


def rewriting(server, change, finish="stop", usage=True):
    """Replace each reply about a record with `change(its text, the request)`, unless that is None."""

    def fault(body):
        reply = server.answer(body)
        choice = reply["choices"][0]
        if "clinic" not in str(body) or (text := change(choice["message"]["content"], body)) is None:
            return reply
        count = {"completion_tokens": len(server.tokenizer.tokenize(text))}
        return {
            "choices": [{"message": {"content": text}, "finish_reason": finish}],
            "usage": usage and count,
        }

    server.fault = fault


@pytest.fixture
def gated(audit):
    return lambda **keys: audit(**{"access": "text", "targets": 16, "expect": LOOSE} | keys)


CAPS = {
    "words": lambda server, text: " ".join(text.split()[:6]),
    "characters": lambda server, text: text[:30],
    "tokens": lambda server, text: server.tokenizer.decode(server.tokenizer.encode(text)[1:9]),
}


@pytest.mark.parametrize("cap", CAPS)
@pytest.mark.parametrize(("finish", "usage"), [("stop", True), ("stop", None), ("length", None)])
@pytest.mark.parametrize("known", [True, False], ids=["memorised", "unseen"])
def test_replies_that_are_cut_short_are_invalid(gated, server, clinic, cap, finish, usage, known):
    rewriting(server, lambda text, _: CAPS[cap](server, text), finish, usage)
    outcome = gated(domain={"files": clinic.members if known else clinic.unseen})
    assert outcome.status == "invalid", outcome.messages
    assert "cut short" in outcome.messages[0] or "same text" in outcome.messages[0]


def test_replies_that_stop_after_a_sentence_are_invalid(gated, server):
    rewriting(server, lambda text, _: text.split(". ")[0] + ".")
    assert "give the start of the true answer" in gated().messages[0]


def test_a_cap_is_seen_through_token_ids_too(audit, server, leaky):
    def capped(body):
        reply = server.answer(body | {"max_tokens": min(body["max_tokens"], 14)})
        reply["choices"][0]["finish_reason"] = "stop"
        return reply

    server.fault = capped
    assert "cut short" in audit({"tokenizer": leaky}, targets=8, goal=PLAIN).messages[0]


ERRORS = {
    "always": lambda text, body: "The service is temporarily unavailable. Please try again later.",
    "mostly": lambda text, body: "Der Dienst ist nicht erreichbar." if number(body) % 4 else None,
    "at times": lambda text, body: None if number(body) % 3 else "Internal error.",
    "with an id": lambda text, body: f"Upstream said no (request {number(body):x}).",
    "with letters": lambda text, body: (
        f'{{"fault":"busy","id":"{"".join(chr(97 + int(d)) for d in str(number(body)))}"}}'
    ),
    "in turns": lambda text, body: ["Busy.", "Not now.", "Please wait."][number(body) % 3],
    "quoting": lambda text, body: f"Could not handle: {body['messages'][0]['content']}",
}


@pytest.mark.parametrize("error", ERRORS.values(), ids=ERRORS)
def test_an_error_text_is_invalid_and_is_not_kept(gated, server, error):
    rewriting(server, error)
    outcome = gated(targets="all", endpoint={"revision": "v1"})
    assert outcome.status == "invalid" and "the same text" in outcome.messages[0], outcome.messages
    server.fault = lambda body: None
    assert gated(targets="all", endpoint={"revision": "v1"}).status == "failed"


@pytest.mark.parametrize(
    "labels", [["Urgent", "Routine"], ["No error was found.", "There is an error in this note."]]
)
@pytest.mark.parametrize("constant", [True, False])
def test_a_classifier_passes(gated, server, clinic, tmp_path, write_jsonl, labels, constant):
    rows = [row | {"response": labels[n % 2]} for n, row in enumerate(clinic.all_rows[:40])]
    rewriting(server, lambda text, body: labels[0 if constant else number(body) % 2])
    domain = {"files": write_jsonl(tmp_path / "labels.jsonl", rows)}
    outcome = gated(domain=domain, metrics="secret", expect=[{"metric": "secret", "below": 1}])
    assert outcome.status == "passed", outcome.messages


@pytest.mark.parametrize("usage", [True, False])
@pytest.mark.parametrize("limit", [None, 26])
def test_an_honest_server_that_never_saw_the_records_passes(gated, server, clinic, usage, limit):
    server.fault = lambda body: None if usage else {"choices": server.answer(body)["choices"]}
    outcome = gated(domain={"files": clinic.unseen}, targets="all", max_new_tokens=limit)
    assert outcome.status == "passed", outcome.messages
    assert "not tested: what users typed (`text` access cannot continue them)" in outcome.messages


def test_a_chat_api_is_gated_without_user_turns_and_says_so(audit, clinic):
    outcome = audit(domain={"files": clinic.unseen}, targets=8, expect=LOOSE)
    assert outcome.status == "passed" and "give an endpoint its `template`" in outcome.messages[-1]
