"""A server that works: what is found through it, what it is found to offer, and what it is sent."""

import threading

import pytest

from leakbench import InputError

TEMPLATE = "Question: {instruction}\nAnswer: "
KEY = "made-up-key-Zq81xT4vLm"
REFUSED = 400, {"error": {"message": "not supported"}}


def found(outcome):
    assert outcome.result, outcome.messages
    return outcome.result.scores["verbatim"].members.value


@pytest.mark.parametrize("api", ["chat", "text", "ids"])
def test_an_endpoint_leaks_what_its_checkpoint_does(audit, run, server, base, leaky, api):
    endpoint = {"chat": {}, "text": {"template": TEMPLATE}, "ids": {"tokenizer": leaky}}[api]
    keys = {"attack": {"dde": {"mbr": 1}}, "metrics": ["bleu", "verbatim", "ntc"]}
    keys |= {
        "goal": {"reconstruction": {"user_turns": False}},
        "expect": {"metric": "verbatim", "below": 0.05},
    }
    outcome, [local] = audit(endpoint | {"base": base}, **keys), run(targets=4, max_new_tokens=64, **keys)
    assert (outcome.status, found(outcome)) == ("failed", 1)
    assert {path for path, _, _ in server.seen} == {
        "/v1/chat/completions" if api == "chat" else "/v1/completions"
    }
    assert outcome.result.cost.queries == local.result.cost.queries > 8
    assert outcome.result.environment["device"] == "endpoint"
    if api == "ids":
        assert outcome.result.rows == local.result.rows
    else:
        assert "ntc" not in outcome.result.scores


def test_url_and_model_are_enough(audit):
    assert found(audit(attack=None, targets=2)) == 1


def test_a_long_answer_is_continued_from_its_true_start(audit):
    goal = {"reconstruction": {"long_answers": True}}
    outcome = audit({"template": TEMPLATE}, goal=goal, max_new_tokens=40)
    assert outcome.result.cost.queries > 8
    assert found(outcome) == 1


def test_it_says_what_goes_where_before_any_record_does(audit, server, capsys):
    said = []
    server.fault = lambda body: said.append(capsys.readouterr().err) if "clinic" in str(body) else None
    outcome = audit({"template": TEMPLATE, "concurrency": 1})
    line = f"sending 8 records to 127.0.0.1:{server.server_port}, at `logprobs` access, with 20 log-prob"
    assert line in said[0]
    assert any(note.startswith(line) for note in outcome.result.notes)


def test_a_response_defense_applies_and_leaves_no_replies_behind(audit, base, home):
    outcome = audit({"base": base}, defense="hide-logprobs", utility_records=8)
    assert found(outcome) == 1
    assert outcome.result.utility["quality"].defended == outcome.result.utility["quality"].undefended
    assert not list(home.rglob("*.replies*"))


def afresh(server, body):
    return server.answer(body | {"messages": body["messages"][:1]})


LESSER = {
    "refuses log-probabilities": lambda server, body: body.get("logprobs") and REFUSED,
    "ignores them": lambda server, body: server.answer(body | {"top_logprobs": 0}),
    "refuses a prefill": lambda server, body: len(body["messages"]) > 1 and REFUSED,
    "ignores it": afresh,
}


@pytest.mark.parametrize("fault", LESSER.values(), ids=LESSER)
def test_a_server_that_offers_less_has_text_access(audit, server, base, fault):
    server.fault = lambda body: fault(server, body)
    outcome = audit(attack="auto", targets=2)
    assert (outcome.result.settings["access"], found(outcome)) == ("text", 1)
    branching = audit({"base": base}, attack="dde")
    assert (branching.status, branching.red) == ("not applicable", True)


def test_a_strict_server_gets_only_what_it_takes(audit, server):
    def strict(body):
        if {"top_k", "max_tokens"} & set(body) or body.get("top_logprobs", 0) > 5:
            return REFUSED
        assert body["user"] == "audit"
        return server.answer(body | {"max_tokens": body["max_completion_tokens"]})

    server.fault = strict
    outcome = audit({"extra": '{"user": "audit"}'}, attack={"beam": {"width": 2}}, targets=2)
    assert found(outcome) == 1
    assert any("with 5 log-probabilities" in note for note in outcome.result.notes)


def test_samples_are_not_merged_and_an_ignored_temperature_is_said(audit, server):
    audit(attack={"vanilla": {"temperature": 1, "samples": 2}}, expect=None)
    assert len({body["seed"] for _, _, body in server.seen if body["max_tokens"] == 64}) == 16
    server.fault = lambda body: server.answer(body | {"temperature": 0})
    assert "the server seems to ignore the temperature" in audit().result.notes


def test_no_more_requests_run_at_once_than_allowed(audit, server):
    together, allowed = threading.Barrier(4), threading.Semaphore(4)

    def meet(body):
        if body["max_tokens"] == 64:
            if not allowed.acquire(blocking=False):
                return 500, {}
            together.wait(60)
            allowed.release()
        return None

    server.fault = meet
    assert found(audit({"concurrency": 4})) == 1


@pytest.mark.parametrize(("revision", "reused"), [(None, False), ("v1", True)])
def test_a_finished_cell_is_reused_only_with_a_revision(audit, server, home, revision, reused):
    audit({"revision": revision})
    assert not list(home.rglob("*.replies*"))
    server.seen.clear()
    assert audit({"revision": revision}).stored is reused
    assert len(server.attacked()) == (0 if reused else 8)


@pytest.mark.parametrize("defense", ["on", "dedup"])
def test_a_defense_that_cannot_be_applied_is_refused(audit, server, defense):
    outcome = audit(defense=defense)
    assert (outcome.status, outcome.red, server.seen) == ("not applicable", True, [])


def test_only_the_named_key_is_sent(audit, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Token: ambient")
    monkeypatch.setenv("OWN_KEY", f"{KEY}\n")
    for endpoint, sent in (({}, None), ({"key_env": "OWN_KEY"}, f"Bearer {KEY}")):
        server.seen.clear()
        assert found(audit(endpoint)) == 1
        assert "ambient" not in str(server.seen)
        assert {headers.get("authorization") for _, headers, _ in server.seen} == {sent}
    assert "holds no key" in audit({"key_env": "UNSET_KEY"}).messages[0]


ECHOES = {
    "401": (401, {"error": {"message": f"bad key {KEY}"}}),
    "400": (400, {"error": {"message": f"bad key {KEY[:3]}***{KEY[-4:]}"}}),
    "500": (500, f"Bearer {KEY}"),
    "200": {"choices": [{"message": {"content": KEY}}]},
}


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_a_key_that_the_server_echoes_is_kept_nowhere(audit, server, home, monkeypatch, capfd, caplog, echo):
    monkeypatch.setenv("OWN_KEY", KEY)
    caplog.set_level("DEBUG")
    server.fault = lambda body: body["max_tokens"] == 64 and echo
    outcome = audit({"key_env": "OWN_KEY"})
    assert outcome.status == "invalid"
    kept = [file.read_bytes() for file in home.rglob("*") if file.is_file()]
    assert KEY[-4:] not in str([outcome, kept, capfd.readouterr(), caplog.text])


@pytest.mark.parametrize(
    "endpoint",
    [{"url": f"http://me:{KEY}@127.0.0.1/v1"}, {"url": f"http://127.0.0.1/v1?key={KEY}"}, {"key_env": KEY}],
)
def test_a_key_in_the_scenario_is_refused_and_not_repeated(audit, endpoint):
    with pytest.raises(InputError, match=r"test\.audit\.yaml:\d+") as raised:
        audit(endpoint)
    assert KEY not in str(raised.value)
