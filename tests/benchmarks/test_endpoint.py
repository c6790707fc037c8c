"""DDE through an endpoint, against the same requests from a client that does nothing else."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

import leakbench
from leakbench import Oracle
from leakbench.models import best_device, best_dtype
from leakbench_plugins.attacks.dde import Dde
from leakbench_plugins.victims.endpoints.client import Client
from leakbench_plugins.victims.endpoints.connection import connect
from leakbench_plugins.victims.endpoints.saved import SavedReplies
from leakbench_plugins.victims.endpoints.server import Server

VICTIM, BASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M"
TEMPLATE = "Question: {instruction}\nAnswer: "
TARGETS, LIMIT, CONCURRENCY = 32, 64, 16
GROUP = f"DDE through vLLM's server, {TARGETS} targets"
SENT = []  # each request of the attack, and the tokens that it got


class Recording(Client):
    def call(self, path, body=None):
        reply = super().call(path, body)
        SENT.append((body, reply["usage"]["completion_tokens"]))
        return reply


@pytest.fixture(scope="module")
def url():
    if "VLLM_PYTHON" not in os.environ:
        pytest.skip("VLLM_PYTHON names no Python with vLLM in it")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [os.environ["VLLM_PYTHON"], Path(__file__).with_name("vllm_peer.py"), "--enforce-eager"]
    command += ["--model", leakbench.ModelSource(VICTIM).folder(), "--served-model-name", "victim"]
    command += ["--dtype", best_dtype(best_device()), "--max-model-len", "1024"]
    with subprocess.Popen([*command, "--host", address[0], "--port", str(address[1])]) as process:
        try:
            while True:
                assert process.poll() is None, "vLLM did not start"
                with socket.socket() as knock:
                    if not knock.connect_ex(address):
                        break
                time.sleep(0.2)
            yield f"http://{address[0]}:{address[1]}/v1"
        finally:
            process.terminate()


def test_dde(race, open_side, clues, url, tmp_path):
    server = Server(Recording(url, "", 120, 0), "victim", CONCURRENCY, {})
    victim, asked = connect(server, TEMPLATE, None, logprobs=True, greedy=True), clues(TARGETS)
    server.saved = SavedReplies(tmp_path / "replies")
    # The base writes nothing: its decoding is not the endpoint's work, and the bare client has none.
    oracle = Oracle(victim, LIMIT, base=Oracle(open_side("leakbench", BASE), 0))
    SENT.clear()

    def attack():
        assert all(Dde().run(asked, oracle))
        return sum(tokens for _, tokens in SENT)

    race(GROUP, "leakbench", attack)


def test_the_same_requests_from_a_bare_client(race, url):
    assert SENT, "run the whole file: the requests come from the attack"

    def post(body):
        # The salt keeps it from the prefixes that the attack left in the server's cache.
        reply = http.post(f"{url}/completions", json=body | {"cache_salt": "bare"})
        return reply.raise_for_status().json()["usage"]["completion_tokens"]

    with httpx2.Client(timeout=120, trust_env=False) as http, ThreadPoolExecutor(CONCURRENCY) as pool:
        race(GROUP, "bare client", lambda: sum(pool.map(post, [body for body, _ in SENT])))
