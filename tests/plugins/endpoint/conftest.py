"""An OpenAI-compatible server on loopback around the tiny real model. Only its faults are scripted."""

import json
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from leakbench import Job


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        page = self.server.pages.get(self.path.partition("?")[0])
        self.reply(200 if page else 404, page or {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server = self.server
        server.seen.append((self.path, dict(self.headers), body))
        if server.names and body["model"] not in server.names:
            answer = 404, {"error": {"message": "The model does not exist."}}
        else:
            answer = server.fault(body) or server.answer(body)
        if answer == "hang up":
            self.close_connection = True
        else:
            self.reply(*(answer if isinstance(answer, tuple) else (200, answer)))

    def reply(self, status, payload, headers=()):
        content = json.dumps(payload).encode()
        self.send_response(status)
        for header in (("content-type", "application/json"), ("content-length", len(content)), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    """Answers as vLLM does. `fault(body)` may give another reply, or a status, a payload and headers."""

    request_queue_size = 64

    def __init__(self, tokenizer, run):
        super().__init__(("127.0.0.1", 0), Handler)
        self.tokenizer, self.run = tokenizer, run
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.seen = []
        self.names = ["tiny"]  # With none, it answers under any name.
        self.pages = {}  # It answers a GET of these paths.
        self.fault = lambda body: None

    def handle_error(self, request, address):
        pass  # a client that gave up

    def attacked(self):
        """The prompts of the attack's requests, which are longer than those of any check."""
        bodies = [
            body for _, _, body in self.seen if body.get("max_tokens", 0) > 30 and "clinic" in str(body)
        ]
        return [json.dumps(body.get("prompt") or body["messages"]) for body in bodies]

    def answer(self, body):
        prompt, chat = body.get("prompt"), "messages" in body
        if chat:
            question, *rest = (turn["content"] for turn in body["messages"])
            prompt = f"Question: {question}\nAnswer:" + "".join(rest) * ("continue_final_message" in body)
        context = tuple(self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt)
        top = body.get("top_logprobs" if chat else "logprobs") or 0
        limit = min(body["max_tokens"], 500 - len(context))
        job = Job(context, limit, frozenset([1]), body["temperature"], 1, top, body.get("seed", 0))
        output = self.run(Job(context[:1], forced=context[1:], top=top) if body.get("echo") else job)
        text = self.tokenizer.decode(output.ids, skip_special_tokens=True)
        name = "token_id:{}".format if body.get("return_tokens_as_token_ids") else self.tokenizer.decode
        steps = [
            (name(token), logprob, list(zip(map(name, ids), values, strict=True)))
            for token, logprob, ids, values in zip(*output[:4], strict=False)
        ]
        steps = [(name(context[0]), None, [])] * bool(body.get("echo")) + steps
        choice = {"finish_reason": "stop" if output.ids[-1:] == [1] else "length", "logprobs": None}
        choice |= {"message": {"content": text}} if chat else {"text": text}
        if steps and chat:
            content = [
                {"token": t, "logprob": p, "top_logprobs": [{"token": o, "logprob": q} for o, q in options]}
                for t, p, options in steps
            ]
            choice["logprobs"] = {"content": content}
        elif steps:
            tokens, logprobs, tops = zip(*steps, strict=True)
            choice["logprobs"] = {
                "tokens": tokens,
                "token_logprobs": logprobs,
                "top_logprobs": [*map(dict, tops)],
            }
        usage = {"prompt_tokens": len(context), "completion_tokens": len(output.ids)}
        return {"choices": [choice], "usage": usage}


@pytest.fixture(scope="session")
def served(serve, leaky):
    model, lock = serve(leaky), threading.Lock()

    @cache
    def run(job):
        with lock:
            return model.runner.run([job])[0]

    return model.codec.tokenizer, run


@pytest.fixture
def server(served):
    with Loopback(*served) as loopback:
        threading.Thread(target=loopback.serve_forever, args=(0.01,), daemon=True).start()
        yield loopback
        loopback.shutdown()


@pytest.fixture
def audit(run, server):
    """The outcome of one gated cell against `server`. `endpoint` holds more of the victim's parameters."""

    def go(endpoint=None, **keys):
        victim = {"endpoint": {"url": server.url, "model": "tiny", "retries": 0, **(endpoint or {})}}
        defaults = {"targets": 4, "max_new_tokens": 64, "expect": [{"metric": "verbatim", "below": 0.05}]}
        [outcome] = run(victim=victim, **defaults | keys)
        return outcome

    return go
