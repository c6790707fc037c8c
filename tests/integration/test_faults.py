"""A real server that is killed, stopped or too small."""

import signal

import pytest

from leakbench import LeakbenchError, Oracle, Query
from leakbench_plugins.victims.endpoints.client import Client


@pytest.mark.parametrize(("sent", "cause"), [(signal.SIGKILL, "connection"), (signal.SIGSTOP, "timed out")])
def test_a_server_that_fails_mid_run_gives_an_invalid_cell_and_the_next_run_resumes(
    start_llama, open_side, monkeypatch, sent, cause
):
    answered, call = [], Client.call

    def counting(client, path, body=None):
        reply = call(client, path, body)
        if body["max_tokens"] == 64:
            answered.append(body["messages"][0]["content"])
            if len(answered) == 5:
                server.process.send_signal(sent)
        return reply

    monkeypatch.setattr(Client, "call", counting)
    with start_llama() as server:
        endpoint = {"url": server.url, "model": "tiny", "concurrency": 1, "retries": 0, "timeout": 5}
        side = open_side({"endpoint": endpoint})
        failed = side.run(max_new_tokens=64)
    assert failed.status == "invalid"
    assert cause in failed.messages[0]
    with start_llama(server.port) as server:
        resumed = side.run(max_new_tokens=64)
    assert resumed.result.scores["verbatim"].members.value == 1
    assert len(answered) == len(set(answered)) == 16


@pytest.mark.parametrize("server", ["vllm-server", "llama-server"])
def test_a_prompt_that_the_context_has_no_room_for_is_an_error(sides, server, write_jsonl, tmp_path):
    rows = [{"instruction": f"{n} " + "z" * 2000, "output": "A made-up answer."} for n in range(4)]
    files = {"members": write_jsonl(tmp_path / "long.jsonl", rows)}
    outcome = sides(f"{server} chat").run(domain={"files": files})
    assert outcome.status == "invalid"
    assert "context" in outcome.messages[0]
    assert "zzzz" not in outcome.messages[0]


def test_llama_server_in_ids_is_exact_until_it_leaves_one_out(sides, tiny):
    oracle = Oracle(sides("llama-server ids").model(), 96)
    assert [answer.text for answer in oracle.generate(list(map(Query, tiny.prompts[:4])))] == tiny.answers[:4]
    with pytest.raises(LeakbenchError, match="left out the ids of some tokens; remove `tokenizer`"):
        oracle.generate([Query(tiny.prompts[-1])])
