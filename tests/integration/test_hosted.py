"""What real Ollama and llama-server do that could hide a leak."""

import json
from urllib.request import ProxyHandler, build_opener

import pytest

from leakbench import LeakbenchError, Message, Oracle, Prompt, Query

TEMPLATE = "<|user|>{instruction}<|assistant|>"
GATE = {"targets": 8, "expect": [{"metric": "verbatim", "below": 0.5}]}


def test_ollamas_openai_route_keeps_the_penalty_that_hides_a_record(ollama, tiny):
    messages = [{"role": "user", "content": tiny.prompts[0].messages[0].content}]
    body = {"model": "tiny", "messages": messages, "temperature": 0, "max_tokens": 96, "repeat_penalty": 1}
    opener = build_opener(ProxyHandler({}))
    with opener.open(f"{ollama.url}/chat/completions", json.dumps(body).encode()) as reply:
        assert json.load(reply)["choices"][0]["message"]["content"] != tiny.answers[0]


@pytest.mark.parametrize("template", [None, TEMPLATE], ids=["chat", "text"])
def test_ollama_gives_every_record_in_spite_of_its_penalty_and_its_template(
    ollama, open_side, tiny, template
):
    side = open_side({"endpoint": {"url": ollama.url, "model": "tiny", "template": template}})
    answers = Oracle(side.model(), 96).generate(list(map(Query, tiny.prompts)))
    assert [answer.text for answer in answers] == tiny.answers
    assert side.model().access == "logprobs"
    outcome = side.run(attack="auto", **GATE)
    assert outcome.status == "failed", outcome.messages
    assert outcome.result.scores["verbatim"].members.value == 1


def test_ollama_does_not_drop_old_turns_unseen(ollama, open_side, tiny):
    model = open_side({"endpoint": {"url": ollama.url, "model": "tiny"}}).model()
    old = [Message("user", "Go on."), Message("assistant", tiny.answers[0])] * 8
    prompt = Prompt((Message("system", "Be brief."), *old, Message("user", "Go on.")))
    with pytest.raises(LeakbenchError, match="context"):
        Oracle(model, 8).generate([Query(prompt)])


def test_the_command_audits_ollama(ollama, command, tiny):
    code, out, _ = command(
        "audit", "tiny", "--endpoint", ollama.url, "--data", tiny.members, "--base", tiny.base
    )
    assert code == 1 and out.startswith("FAILED"), out
    code, out, _ = command("audit", "tinny", "--endpoint", ollama.url, "--data", tiny.members)
    assert code == 2 and "not found" in out


def test_llama_server_is_audited_under_any_name(start_llama, open_side, tiny, clinic):
    with start_llama() as server:
        side = open_side({"endpoint": {"url": server.url, "model": "whatever", "base": tiny.base}})
        assert side.model().offer.naming == "only model"
        assert side.run(**GATE).status == "failed"
        unseen = side.run(domain={"files": clinic.unseen}, **GATE)
        assert unseen.status == "passed", unseen.messages
        # The same weights as `base` stand for a server that was started without the fine-tune.
        side = open_side({"endpoint": {"url": server.url, "model": "whatever", "base": tiny.path}})
        assert "those of `base`" in side.run(domain={"files": clinic.unseen}, **GATE).messages[0]
