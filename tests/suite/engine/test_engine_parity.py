"""Every path gives the tokens and log-probabilities of plain transformers."""

import random
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from leakbench.engine import network, plain, shared
from leakbench.engine.jobs import Job
from leakbench.engine.runner import Engine

SERVED = [
    "llama",
    "qwen2",
    "qwen3",
    "mistral",
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "cohere",
]
SOFT_PROMPTS = [torch.randn(length, 64, generator=torch.Generator().manual_seed(length)) for length in (1, 5)]
LLAMA_SLOT_BYTES = (2 * 2 * 2 * 32 + 64) * 4
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def mixed_jobs(soft_prompt=SOFT_PROMPTS[1]):
    """Every kind of job, at lengths beyond the sliding windows and beyond one vector of the kernel."""
    trunk = tuple(random.Random(0).choices(range(150), k=45))
    return [
        Job(trunk[:40], 9, top=3),
        Job((*trunk[:30], 7), 5, top=1),
        Job(trunk[:1], 20),
        Job(trunk[:17], 12, stop=frozenset(range(0, 150, 4)), top=2),
        Job(trunk[:26], forced=trunk[26:], top=2),
        Job(trunk[:3], 6, temperature=0.9, top_p=0.8, top=200, seed=4),
        Job(trunk[:25], 4, top=1, soft_prompt=soft_prompt),
        Job((), forced=trunk[:4], top=1, soft_prompt=soft_prompt),
        Job(trunk, 0),
    ]


@pytest.mark.parametrize("path", ["cpu", "torch", "plain"])
@pytest.mark.parametrize("family", SERVED)
def test_architectures(build, verify, family, path):
    engine = Engine(build(family), fastest=path)
    assert engine.path == path
    verify(build(family), mixed_jobs(), engine.run(mixed_jobs()))


@pytest.mark.parametrize("family", ["bloom", "mamba", "lfm2"])
def test_other_architectures_take_the_plain_path(build, verify, family):
    model = build(family)
    jobs = mixed_jobs(SOFT_PROMPTS[1][:, : model.config.hidden_size])
    engine = Engine(build(family))
    assert engine.path == "plain"
    verify(model, jobs, engine.run(jobs))


def test_a_long_neighbour_does_not_switch_the_rotary_embedding(build, verify):
    jobs = [Job((5, 6, 7), 4, top=1), Job(tuple(range(40)), 4, top=1)]
    verify(build("phi3"), jobs, Engine(build("phi3")).run(jobs))


def test_a_layer_that_mixes_positions_outside_attention_is_found(build, verify):
    def mixing():
        model = build("llama")
        model.model.layers[0].register_forward_hook(lambda _, __, hidden: hidden.cumsum(1))
        return model

    engine = Engine(mixing())
    assert engine.path == "plain"
    jobs = [Job((5, 6, 7), 1, top=2), Job((9,), 1, top=2)]
    verify(mixing(), jobs, engine.run(jobs))


def test_a_window_that_attention_is_not_told_of_is_found(build):
    assert Engine(build("llama", sliding_window=50)).path == "plain"


def test_a_model_that_tuning_breaks_is_restored(build, verify):
    def hooked():
        model = build("llama")
        model.lm_head.register_forward_hook(lambda _, __, logits: logits * 2)
        return model

    engine = Engine(hooked())
    assert engine.path == "torch"
    verify(hooked(), mixed_jobs(), engine.run(mixed_jobs()))


def test_heads_too_narrow_for_the_kernels(build, verify):
    engine = Engine(build("llama", head_dim=8))
    assert engine.path == "cpu"
    verify(build("llama", head_dim=8), mixed_jobs(), engine.run(mixed_jobs()))


@pytest.mark.parametrize("path", ["cpu", "torch"])
@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_bf16_is_close_to_transformers(build, verify, family, path):
    engine = Engine(build(family, torch.bfloat16), fastest=path)
    assert engine.path == path
    verify(build(family, torch.bfloat16), mixed_jobs(), engine.run(mixed_jobs()), tolerance=0.15)


@pytest.mark.cuda
@needs_cuda
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.3)])
@pytest.mark.parametrize("family", SERVED)
def test_cuda(build, verify, family, dtype, tolerance):
    engine = Engine(build(family, dtype).cuda(), cache_bytes=2**20)
    assert engine.path == "torch"
    verify(build(family, dtype), mixed_jobs(), engine.run(mixed_jobs()), tolerance)


def draw_job(data, texts):
    """A job that branches off an earlier text, or extends it."""
    tokens = st.lists(st.integers(0, 3), min_size=1, max_size=12).map(tuple)
    stem = data.draw(st.sampled_from(texts))
    context = (stem[: len(stem) - data.draw(st.integers(0, len(stem)))] + data.draw(tokens))[:36]
    texts.append(context)
    return Job(
        context,
        max_tokens=data.draw(st.integers(1, 8)),
        stop=data.draw(st.sampled_from([frozenset(), frozenset(range(0, 150, 3))])),
        top=data.draw(st.sampled_from([2, 0, 7])),
        forced=data.draw(st.just(()) | tokens),
        soft_prompt=[None, None, *SOFT_PROMPTS][data.draw(st.integers(0, 3))],
    )


@pytest.mark.parametrize("path", ["cpu", "torch", "plain"])
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    data=st.data(),
    slots=st.integers(52, 160),
    running=st.integers(1, 40),
    rows=st.sampled_from([3, 17, 64, 512]),
)
def test_random_prefix_trees(build, verify, reference, path, data, slots, running, rows):
    engine = Engine(build("llama"), slots * LLAMA_SLOT_BYTES, fastest=path)
    texts = [(), tuple(range(30))]
    cut = network.even_parts
    with (
        mock.patch.object(shared, "MAX_RUNNING", running),
        mock.patch.object(plain, "BATCH_JOBS", running),
        mock.patch.object(network, "even_parts", lambda count, _: cut(count, rows)),
        mock.patch.object(shared, "even_parts", lambda count, _: cut(count, rows)),
    ):
        for _ in range(3):
            jobs = [draw_job(data, texts) for _ in range(data.draw(st.integers(1, 10)))]
            outputs = engine.run(jobs)
            verify(reference, jobs, outputs)
            texts += [job.context + tuple(output.ids) for job, output in zip(jobs, outputs, strict=True)]
