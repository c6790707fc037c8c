"""The peers, the prompts, and the closing table of ratios."""

import json
import os
import re
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from tabulate import tabulate
from transformers import GenerationConfig

import leakbench
from leakbench import Clue, Output, Prompt
from leakbench.models import TokenModel, best_device, best_dtype, open_engine
from leakbench_plugins.domains.math import Math

TEMPLATE = "Question: {instruction}\nAnswer: "
DEVICE = best_device()
DTYPE = best_dtype(DEVICE)
TIMINGS = defaultdict(dict)


class Generate:
    """transformers' `generate` as a careful user calls it: sorted by length, left padding, a KV cache."""

    dtype, access, longest = DTYPE, "scores", 1024

    def __init__(self, weights, batch_size):
        self.model, self.batch_size = weights.load(DTYPE).to(DEVICE), batch_size
        self.model.generation_config = GenerationConfig()

    def clear(self):
        pass

    def run(self, jobs, edit=None, beams=1):
        order = sorted(range(len(jobs)), key=lambda index: len(jobs[index].context))
        outputs, size = {}, max(1, self.batch_size // beams)
        for start in range(0, len(order), size):
            part = order[start : start + size]
            outputs.update(zip(part, self._batch([jobs[index] for index in part], edit, beams), strict=True))
        return [outputs[index] for index in range(len(jobs))]

    def _batch(self, jobs, edit, beams):
        width, top, tops = max(len(job.context) for job in jobs), max(job.top for job in jobs), []
        ids = torch.tensor([(-1,) * (width - len(job.context)) + job.context for job in jobs], device=DEVICE)
        limits = torch.tensor([job.max_tokens for job in jobs], device=DEVICE)

        def process(_, logits):
            if edit:
                logits = edit(logits, (), torch.rand(len(logits))).log_softmax(-1)
            if top:
                tops.append(logits.log_softmax(-1).topk(top))
            return logits

        rows = self.model.generate(
            ids.clamp(min=0),
            attention_mask=ids >= 0,
            max_new_tokens=int(limits.max()),
            num_beams=beams,
            eos_token_id=sorted(jobs[0].stop),
            pad_token_id=min(jobs[0].stop),
            logits_processor=[process],
            stopping_criteria=[lambda so_far, _: so_far.shape[1] - width >= limits] if beams == 1 else [],
        )[:, width:].tolist()
        for row, (job, tokens) in enumerate(zip(jobs, rows, strict=True)):
            ends = [step + 1 for step, token in enumerate(tokens) if token in job.stop]
            tokens = tokens[: min([job.max_tokens, *ends])]
            values, top_ids = ([step[side][row].tolist() for step in tops[: len(tokens)]] for side in (0, 1))
            yield Output(tokens, [step[0] for step in values], top_ids, values, [])


class Vllm:
    """vLLM with prefix caching, in the Python that VLLM_PYTHON names."""

    dtype, access, longest = DTYPE, "scores", 1024

    def __init__(self, weights, stack):
        command = [
            os.environ["VLLM_PYTHON"],
            Path(__file__).with_name("vllm_peer.py"),
            weights.model.folder(),
            DTYPE,
        ]
        self.process = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True))

    def clear(self):
        self.run([])

    def run(self, jobs, edit=None):
        rows = [[job.context, job.max_tokens, sorted(job.stop), job.top] for job in jobs]
        print(json.dumps(rows), file=self.process.stdin, flush=True)
        return [Output(*output, []) for output in json.loads(self.process.stdout.readline())]


@pytest.fixture
def open_side():
    """A loaded and warmed-up model on one side: `leakbench`, `vllm` or `generate-BATCH`. No cache is warm."""

    def open_model(side, name):
        weights = leakbench.Weights(leakbench.ModelSource(name))
        if side == "leakbench":
            runner = open_engine(weights, DEVICE, DTYPE)
        elif side == "vllm":
            if "VLLM_PYTHON" not in os.environ:
                pytest.skip("VLLM_PYTHON names no Python with vLLM in it")
            runner = Vllm(weights, stack)
        else:
            runner = Generate(weights, int(side.removeprefix("generate-")))
        model = TokenModel(runner, weights.codec(TEMPLATE))
        leakbench.Oracle(model, 4).generate([leakbench.Query(Prompt.ask("Warm up"), top=2)])
        model.begin(fresh=True)
        return model

    with ExitStack() as stack:
        yield open_model


@pytest.fixture(scope="session")
def gsm8k():
    """The test set: the engine was tuned on the training set."""
    return Math().load().held_out


@pytest.fixture(scope="session")
def clues(gsm8k):
    def make(count, characters=0):
        """Questions, each after earlier ones up to `characters`. No two share more than the template."""
        questions, texts = (record.messages[0].text for record in gsm8k), []
        for _ in range(count):
            text = next(questions)
            while len(text) < characters:
                text = f"{next(questions)}\n{text}"
            texts.append(text[-characters:])
        return [Clue(index, "I-R", text, Prompt.ask(text)) for index, text in enumerate(texts)]

    return make


@pytest.fixture
def race(benchmark):
    """Times `work` once. It returns the useful tokens that it made, or None if all sides do equal work."""

    def time(group, side, work):
        benchmark.group = group
        tokens = benchmark.extra_info["tokens"] = benchmark.pedantic(work, rounds=1, iterations=1)
        TIMINGS[group][side] = benchmark.stats.stats.mean, tokens

    return time


@pytest.fixture
def show_peak(capsys):
    """Prints the peak memory in a child's /proc/self/status."""

    def show(status):
        with capsys.disabled():
            print(f" peak memory: {int(re.search(r'VmHWM:(.*)kB', status)[1]) * 1024 / 1e9:.2f} GB")

    return show


def pytest_terminal_summary(terminalreporter):
    rows = []
    for group, sides in TIMINGS.items():
        rates = {side: (tokens or 1) / seconds for side, (seconds, tokens) in sides.items()}
        for side, (seconds, tokens) in sides.items():
            ratio = rates["leakbench"] / rates[side] if "leakbench" in rates and side != "leakbench" else None
            rows.append([group, side, seconds, tokens, tokens and rates[side], ratio])
    if rows:
        headers = ["work", "side", "seconds", "tokens", "tokens/s", "leakbench is faster by"]
        terminalreporter.section(f"{DEVICE}, {DTYPE}, {torch.get_num_threads()} threads")
        terminalreporter.line(tabulate(rows, headers, floatfmt=".2f"))
