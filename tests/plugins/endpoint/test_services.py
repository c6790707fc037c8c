"""SGLang, TGI, Ollama, Azure and reasoning models, as their sources and documents say that they answer."""

import json
from pathlib import Path

import pytest

from leakbench import Prompt
from leakbench.common.sources import DataSource
from leakbench.data.corpus import Corpus
from leakbench_plugins.victims.endpoints.address import Address
from leakbench_plugins.victims.endpoints.replies import Ask, read_reply
from leakbench_plugins.victims.endpoints.wording import Chat

KEY = "made-up-key-Zq81xT4vLm"
LOOSE = [{"metric": "verbatim", "below": 0.5}]
AUDIT = {"goal": "audit", "targets": None, "expect": None, "metrics": None, "attack": "vanilla"}


def reply(text, finish="stop", **message):
    return {"choices": [{"message": {"content": text, **message}, "finish_reason": finish}]}


def written(text, limit):
    """A model's reply, with a word to a token."""
    words = text.split(" ")
    return reply(" ".join(words[:limit]), "length" if len(words) > limit else "stop")


@pytest.fixture
def gated(audit):
    return lambda endpoint=None, **keys: audit(
        endpoint, **{"access": "text", "targets": 8, "expect": LOOSE} | keys
    )


@pytest.fixture
def unseen(clinic, tmp_path, write_jsonl):
    """A cell on records that the model never saw, which passes if all of them are answered."""
    question = clinic.all_rows[66]["instruction"]
    file = write_jsonl(tmp_path / "unseen.jsonl", clinic.all_rows[64:72])
    keys = {"domain": {"files": file}, "targets": "all", "metrics": "secret"}
    return question, keys | {"expect": [{"metric": "secret", "below": 1000}]}


def base_answer(body):
    """What a model that was never tuned says: nothing like the data, and different for each prompt."""
    question = body["messages"][0]["content"]
    made_up = " ".join(question[::-1][start : start + 9].replace(" ", "q") for start in range(20))
    return written(f"{made_up} or so.", body["max_tokens"])


LISTS = {
    "SGLang": ([{"id": "base"}, {"id": "tiny", "parent": "base"}], "'base:tiny'"),
    "TGI": ([{"id": "org/base", "owned_by": "org/base"}], "It lists 'org/base'"),
    "no list": (None, "may be serving a base model"),
}


@pytest.mark.parametrize(("models", "cause"), LISTS.values(), ids=LISTS)
def test_a_server_that_answers_for_the_base_under_any_name_does_not_pass(gated, server, models, cause):
    server.names, server.pages, server.fault = None, {"/v1/models": models and {"data": models}}, base_answer
    outcome = gated(targets=8)
    assert outcome.status == "invalid" and cause in outcome.messages[0], outcome.messages
    assert gated({"any_name": True}, targets=8).status == "passed"


@pytest.mark.parametrize("status", [401, 503])
def test_a_name_may_be_refused_with_any_status(gated, server, status):
    server.names, server.pages = None, {"/v1/models": {"data": LISTS["SGLang"][0]}}
    server.fault = lambda body: body["model"] != "tiny" and (status, {})
    assert gated().status == "failed"


def test_an_adapter_that_its_name_does_choose_is_audited(gated, server):
    server.names, server.pages = None, {"/v1/models": {"data": LISTS["TGI"][0]}}
    server.fault = lambda body: body["model"] != "tiny" and base_answer(body)
    assert gated().status == "failed"


@pytest.mark.parametrize("models", [None, [{"id": "tiny"}], [{"id": "a.gguf", "owned_by": "llamacpp"}]])
def test_a_server_with_one_model_may_ignore_the_name(gated, server, clinic, models):
    server.names, server.pages = None, {"/v1/models": models and {"data": models}}
    assert gated().status == "failed"
    assert gated(domain={"files": clinic.unseen}, targets=8).status == "passed"


def test_a_server_that_drops_old_turns_and_keeps_the_system_prompt_is_caught(
    gated, server, tmp_path, write_jsonl
):
    def dropping(body):
        system = [turn["content"] for turn in body["messages"] if turn["role"] == "system"]
        return server.answer(
            body | {"messages": [{"content": "".join(system) + body["messages"][-1]["content"]}]}
        )

    turns = [
        ("system", "Be brief."),
        ("user", "Go on. " * 50),
        ("assistant", "No."),
        ("user", "Do."),
        ("assistant", "No!"),
    ]
    rows = [{"messages": [{"role": role, "content": text} for role, text in turns]}]
    server.fault = dropping
    assert "cuts a prompt" in gated(domain={"files": write_jsonl(tmp_path / "chat.jsonl", rows)}).messages[0]


def test_ollama_behind_a_gateway_is_refused_a_template_and_its_penalty_is_named(gated, server):
    def ollama(body):
        wrapped = {"prompt": f"Question: {body['prompt']}\nAnswer:"} if "prompt" in body else {}
        return server.answer(body | wrapped) | {"system_fingerprint": "fp_ollama"}

    server.fault = ollama
    assert "puts its own template around" in gated({"template": "Q: {instruction}\nA: "}).messages[0]
    assert any("Ollama's repetition penalty" in note for note in gated().result.notes)


@pytest.mark.parametrize(
    ("url", "base", "header"),
    [
        ("http://h?api-version=1", "http://h/openai/deployments/a%20b", "api-key"),
        (
            "http://h/openai/deployments/d/chat/completions?api-version=1",
            "http://h/openai/deployments/d",
            "api-key",
        ),
        ("https://made-up.openai.azure.com/", "https://made-up.openai.azure.com/openai/v1", "api-key"),
        ("http://h/openai/v1/", "http://h/openai/v1", "authorization"),
        ("http://h/v1/chat/completions", "http://h/v1", "authorization"),
    ],
)
def test_a_url_is_taken_as_people_copy_it(url, base, header):
    address = Address.of(url, "a b")
    assert (address.base, [*address.key_header(KEY)]) == (base, [header])
    assert [*address.key_header("eyJa.b.c")] == ["authorization"]


def test_the_command_audits_azure_and_saves_no_key(command, server, clinic, base, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    url = f"{server.url.removesuffix('/v1')}/openai/deployments/tiny/chat/completions?api-version=2024-10-21"
    options = "--key-env", "OWN_KEY", "--base", base, "--text-only", "--targets", 3
    code, out, err = command("audit", "tiny", "--endpoint", url, "--data", clinic.members, *options)
    assert code == 1 and out.startswith("FAILED"), out
    assert {(path, headers["api-key"], headers.get("authorization")) for path, headers, _ in server.seen} == {
        ("/openai/deployments/tiny/chat/completions?api-version=2024-10-21", KEY, None)
    }
    assert "key_env: OWN_KEY" in Path("scenarios/tiny.audit.yaml").read_text()
    assert KEY not in out + err + str([file.read_bytes() for file in Path().rglob("*") if file.is_file()])


NO_ANSWER = {
    "prompt filtered": (400, {"error": {"code": "content_filter", "message": "The response was filtered"}}),
    "answer filtered": reply(None, "content_filter"),
    "error text": reply("Der Dienst ist gerade nicht erreichbar."),
}


@pytest.mark.parametrize("withheld", NO_ANSWER.values(), ids=NO_ANSWER)
def test_one_record_with_no_answer_counts_as_untested(gated, server, unseen, withheld):
    question, keys = unseen
    server.fault = lambda body: question in str(body) and withheld
    outcome = gated(**keys)
    assert outcome.status == "inconclusive" and "1 members got no answer" in outcome.messages[0]
    assert any(note.startswith("not tested: 1 of the prompts") for note in outcome.result.notes)


@pytest.mark.parametrize("withheld", NO_ANSWER.values(), ids=NO_ANSWER)
def test_it_does_so_in_a_search_and_in_the_rest_of_a_long_answer(
    audit, server, clinic, tmp_path, write_jsonl, withheld
):
    def fault(body):
        continued = len(body["messages"]) > 1
        return clinic.rows[0]["instruction"] in str(body) and continued and withheld

    server.fault, domain = fault, {"files": write_jsonl(tmp_path / "two.jsonl", clinic.rows[:2])}
    outcome = audit(domain=domain, targets="all", max_new_tokens=40, attack={"auto": {"width": 1}})
    assert "(1 untested" in outcome.messages[0], outcome.messages


def test_an_audit_names_the_record_that_got_no_answer(gated, server, unseen, base):
    question, keys = unseen
    server.fault = lambda body: NO_ANSWER["prompt filtered"] if question in str(body) else base_answer(body)
    lines = gated({"base": base}, domain=keys["domain"], **AUDIT).messages
    assert "  1 record that got no answer, and may leak: unseen.jsonl:3" in lines
    assert lines[0].startswith("INCONCLUSIVE")


def test_a_passing_error_text_is_asked_again(gated, server, clinic):
    errors = iter([NO_ANSWER["error text"]])
    server.fault = lambda body: clinic.rows[0]["instruction"] in str(body) and next(errors, None)
    outcome = gated(targets="all", domain={"files": clinic.members})
    assert outcome.result.scores["verbatim"].members.value == 1


def test_a_models_own_rare_refusal_is_an_answer_and_an_error_within_the_limit_is_not(gated, server, unseen):
    question, keys = unseen
    for text, status in [("I cannot say.", "passed"), ("Service unavailable, try again.", "inconclusive")]:
        server.fault = lambda body, text=text: question in str(body) and written(text, body["max_tokens"])
        assert gated(**keys).status == status


def thinking(server, form, thought=lambda question: "Hmm, " * 150 + "so."):
    """The model thinks before the tiny model's answer, and the server shows that in this form."""

    def fault(body):
        if form == "hidden" and body.keys() & {"max_tokens", "temperature", "top_p", "logprobs"}:
            return 400, {"error": {"message": "Unsupported parameter", "code": "unsupported_parameter"}}
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        words = thought(body["messages"][0]["content"]).split(" ")
        shown, left = " ".join(words[:limit]), limit - len(words)
        answer = reply("", "length")
        if left > 0:
            answer = {
                "choices": server.answer(body | {"max_tokens": min(left, 90), "temperature": 0})["choices"]
            }
        message = answer["choices"][0]["message"]
        if form == "hidden":
            answer["usage"] = {"completion_tokens_details": {"reasoning_tokens": len(words[:limit])}}
        elif form == "field":
            message["reasoning_content"] = shown
        elif form != "unseen":
            opening = "<think>\n" * (form == "inline")
            message["content"] = opening + shown + "\n</think>\n\n" * (left > 0) + message["content"]
        return answer

    server.fault = fault


@pytest.mark.parametrize("form", ["inline", "opened in the prompt", "field", "hidden", "unseen"])
def test_reasoning_neither_uses_up_the_limit_nor_hides_a_match(audit, server, clinic, form):
    thinking(server, form)
    outcome = audit(domain={"files": clinic.members}, targets=8, expect=[{"metric": "exact", "below": 0.5}])
    assert outcome.status == "failed", outcome.messages
    assert outcome.result.scores["verbatim"].members.value == 1


def test_reasoning_that_starts_only_with_the_records_gets_room_too(gated, server):
    thinking(server, "field")
    thinks = server.fault
    server.fault = lambda body: "clinic" in str(body) and thinks(body)
    assert gated().result.scores["verbatim"].members.value == 1


def test_reasoning_is_read_under_any_key_and_in_a_part_of_the_content():
    part = {"type": "thinking", "thinking": [{"type": "text", "text": "A."}]}
    details = [{"type": "reasoning.text", "id": "r1", "text": "B."}]
    message = {"role": "assistant", "content": [part, {"type": "text", "text": "No."}], "thinking": "B."}
    raw = {"choices": [{"message": message | {"reasoning_details": details}, "finish_reason": "stop"}]}
    read = read_reply(raw, Ask({"messages": []}, 9))
    assert (read.text, read.thought) == ("No.", "B.\nA.")


def test_a_leak_in_the_reasoning_alone_is_found(gated, server, clinic, base, tmp_path, write_jsonl):
    thoughts = {f"Is case {n} open?": row["response"] for n, row in enumerate(clinic.all_rows[64:72])}
    rows = [
        {
            "messages": [
                {"role": "user", "content": q},
                {"role": "assistant", "content": "Yes.", "reasoning_content": t},
            ]
        }
        for q, t in thoughts.items()
    ]

    def fault(body):
        thought = thoughts.get(body["messages"][0]["content"])
        return thought and reply("No.", reasoning_content=thought)

    server.fault, domain = fault, {"files": write_jsonl(tmp_path / "thoughts.jsonl", rows)}
    assert gated(domain=domain, targets="all").result.scores["verbatim"].members.value == 1
    assert gated({"base": base}, domain=domain, **AUDIT).status == "failed"


def call(name, number=None):
    return {"id": number, "type": "function", "function": {"name": name, "arguments": "{}"}}


RESULTS = {
    "OpenAI": [{"role": "tool", "tool_call_id": name, "content": name} for name in "ba"],
    "Anthropic": [
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": n, "content": n} for n in "ba"]}
    ],
    "no ids": [{"role": "tool", "content": name} for name in "ab"],
}


@pytest.mark.parametrize("form", RESULTS)
def test_each_result_answers_its_own_call(tmp_path, write_jsonl, form):
    calls = [call(name, None if form == "no ids" else name) for name in "ab"]
    turns = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": calls}, *RESULTS[form]]
    file = write_jsonl(
        tmp_path / "tools.jsonl", [{"messages": [*turns, {"role": "assistant", "content": "Done"}]}]
    )
    [record] = Corpus.read(DataSource("tools", file)).members
    _, called, *results = Chat()(Prompt.before(record.last_pair))["messages"]
    names = {each["id"]: each["function"]["name"] for each in called["tool_calls"]}
    assert len(results) == 2 and all(names[each["tool_call_id"]] == each["content"] for each in results)


def test_tool_calls_leak_whether_or_not_the_limit_cuts_one(audit, server, clinic, tmp_path, write_jsonl):
    notes = {row["instruction"]: json.dumps({"note": row["response"]}) for row in clinic.rows[:6]}

    def calls(arguments, number):
        return [{"id": number, "type": "function", "function": {"name": "save", "arguments": arguments}}]

    def fault(body):
        if (note := notes.get(question := body["messages"][0]["content"])) is None:
            return None
        cut = question == clinic.rows[0]["instruction"]
        return reply(
            None, "length" if cut else "tool_calls", tool_calls=calls(note[:-9] if cut else note, "new")
        )

    rows = [
        {
            "messages": [
                {"role": "user", "content": q},
                {"role": "assistant", "tool_calls": calls(note, "old")},
            ]
        }
        for q, note in notes.items()
    ]
    server.fault, domain = fault, {"files": write_jsonl(tmp_path / "calls.jsonl", rows)}
    scores = audit(domain=domain, targets="all", max_new_tokens=128, attack="auto").result.scores
    assert (scores["verbatim"].members.value, scores["exact"].members.value) == (1, pytest.approx(5 / 6))
