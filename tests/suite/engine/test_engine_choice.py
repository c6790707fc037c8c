"""Sampling, edits, and what the engine refuses."""

from collections import Counter

import pytest
import torch

from leakbench.common.errors import LeakbenchError
from leakbench.engine.jobs import Job
from leakbench.engine.runner import Engine

PATHS = ["cpu", "torch", "plain"]


@pytest.fixture(scope="module")
def engines(build):
    return {path: Engine(build("llama"), fastest=path) for path in PATHS}


@pytest.fixture(params=PATHS)
def engine(request, engines):
    return engines[request.param]


def fixed(probabilities):
    """An edit that gives every position one distribution."""

    def edit(logits, prefixes, draws):
        edited = torch.zeros_like(logits)
        edited[:, list(probabilities)] = torch.tensor(list(probabilities.values()))
        return edited.log()

    return edit


def boost_drawn_token(logits, prefixes, draws):
    return logits.scatter_add(1, (draws * logits.shape[1]).long()[:, None], torch.full((len(logits), 1), 3.0))


def test_draws_depend_on_the_seed_and_not_on_batch_order_or_path(engines, engine):
    jobs = [Job((3, 4, 5)[: 1 + seed % 3], 8, temperature=1.0, top_p=0.9, seed=seed) for seed in range(9)]
    jobs.append(jobs[0]._replace(seed=2**63 - 1))
    alone = [engines["torch"].run([job], boost_drawn_token)[0].ids for job in jobs]
    assert [output.ids for output in engine.run(jobs[::-1], boost_drawn_token)] == alone[::-1]
    assert len(set(map(tuple, alone))) == len(jobs)


def test_a_continued_prefix_gets_the_draws_of_its_positions(engine):
    job = Job((3, 4), 8, temperature=1.0, seed=5)
    (whole,) = engine.run([job], boost_drawn_token)
    (rest,) = engine.run([job._replace(context=(3, 4, *whole.ids[:3]), max_tokens=5)], boost_drawn_token)
    assert rest.ids == whole.ids[3:]


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [(1.0, 1.0, [5, 3, 2]), (0.5, 1.0, [25, 9, 4]), (1.0, 0.7, [5, 3, 0]), (1e-45, 1.0, [1, 0, 0])],
)
def test_samples_follow_the_distribution(engines, temperature, top_p, weights):
    jobs = [Job((1,), 10, temperature=temperature, top_p=top_p, seed=seed) for seed in range(400)]
    outputs = engines["cpu"].run(jobs, fixed({149: 0.5, 3: 0.3, 4: 0.2}))
    counts = Counter(token for output in outputs for token in output.ids)
    assert set(counts) == {token for token, weight in zip((149, 3, 4), weights, strict=True) if weight}
    shares = [counts[token] / 4000 for token in (149, 3, 4)]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.025)


def test_a_nucleus_wider_than_the_shortlist(build):
    engine = Engine(build("llama", vocab_size=1000), fastest="torch")
    edit = fixed({token: 2000.0 - token for token in range(1000)})  # the first 419 hold half
    outputs = engine.run([Job((1,), 1, temperature=1.0, top_p=0.5, seed=seed) for seed in range(4000)], edit)
    assert max(output.ids[0] for output in outputs) == 418


def test_the_edit_and_sampling_draw_independently(engines):
    seen = {}

    def coin(logits, prefixes, draws):
        seen.update(zip(map(tuple, prefixes), draws.tolist(), strict=True))
        return fixed({0: 0.5, 149: 0.5})(logits, prefixes, draws)

    jobs = [Job(divmod(seed, 100), 1, temperature=1.0, seed=seed) for seed in range(2000)]
    outputs = engines["cpu"].run(jobs, coin)
    pairs = Counter((seen[job.context] < 0.5, out.ids[0]) for job, out in zip(jobs, outputs, strict=True))
    assert list(pairs.values()) == pytest.approx([500] * 4, abs=60)


def test_the_edit_decides_what_is_chosen_and_reported_and_the_temperature_does_not(engine):
    jobs = [Job((1,), 1, top=2), Job((1,), 1, top=2, temperature=0.01), Job((1,), forced=(9,), top=2)]
    outputs = engine.run(jobs, fixed({7: 0.75, 9: 0.25}))
    assert [output.ids for output in outputs] == [[7], [7], [9]]
    for output, probability in zip(outputs, (0.75, 0.75, 0.25), strict=True):
        assert output.top_ids == [[7, 9]]
        reported = torch.tensor(output.logprobs + output.top_logprobs[0]).exp()
        assert reported.tolist() == pytest.approx([probability, 0.75, 0.25], abs=1e-5)


def test_the_edit_sees_each_prefix_in_fp32(build):
    seen = []

    def record(logits, prefixes, draws):
        assert logits.dtype == torch.float32
        seen.extend(map(tuple, prefixes))
        return logits

    jobs = [Job((1, 2), 2), Job((3,), forced=(4, 5), soft_prompt=torch.ones(2, 64))]
    generated, _ = Engine(build("llama", torch.bfloat16)).run(jobs, record)
    assert sorted(seen) == [(1, 2), (1, 2, generated.ids[0]), (3,), (3, 4)]


@pytest.mark.parametrize("top", [0, 1, 5, 150])
def test_a_tie_goes_to_the_lowest_id_whatever_is_reported(engine, top):
    (output,) = engine.run([Job((1,), 1, top=top)], fixed(dict.fromkeys(range(70, 150), 1.0)))
    assert output.ids == [70]
    assert [ids[0] for ids in output.top_ids] == [70] * bool(top)


@pytest.mark.parametrize("path", PATHS)
def test_the_generation_config_does_not_matter(build, verify, reference, path):
    model = build("llama")
    model.generation_config.update(
        do_sample=True, temperature=5.0, repetition_penalty=9.0, num_beams=2, eos_token_id=list(range(100))
    )
    jobs = [Job(tuple(range(20)), 20, top=1)]
    verify(reference, jobs, Engine(model, fastest=path).run(jobs))


def test_progress_counts_every_job(engine):
    counts = []
    engine.run([Job((1,), steps) for steps in (0, 1, 3, 3)], progress=counts.append)
    assert sum(counts) == 4
    assert engine.run([]) == []


@pytest.mark.parametrize("path", PATHS)
def test_jobs_may_fill_the_context_but_not_pass_it(build, verify, path):
    engine = Engine(build("gpt2"), fastest=path)
    jobs = [Job((5,) * 90, 6, top=1), Job((6,) * 70, 26, top=1)]
    verify(build("gpt2"), jobs, engine.run(jobs))
    for job in (
        Job((5,) * 90, 7),
        Job((5,), forced=(5,) * 96),
        jobs[0]._replace(soft_prompt=torch.ones(1, 64)),
    ):
        with pytest.raises(LeakbenchError, match="context of 96 tokens"):
            engine.run([job])


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (Job((), 1), "empty"),
        (Job((150,), 1), "vocabulary of 150"),
        (Job((1,), forced=(-1,)), "vocabulary of 150"),
        (Job((1,), 1, soft_prompt=torch.ones(2, 63)), r"needs \[length, 64\]"),
    ],
)
def test_bad_jobs_are_refused(engines, job, cause):
    with pytest.raises(LeakbenchError, match=cause):
        engines["cpu"].run([job])


@pytest.mark.parametrize("edit", [None, fixed({1: 1.0})])
def test_nan_from_the_model_is_an_error_even_under_an_edit(engine, edit):
    with pytest.raises(LeakbenchError, match="The model gave logits that are NaN"):
        engine.run([Job((1,), 1, soft_prompt=torch.full((1, 64), torch.nan))], edit)


def test_nan_weights_are_an_error(build):
    model = build("llama")
    model.model.norm.weight.data[0] = torch.nan
    with pytest.raises(LeakbenchError, match="NaN"):
        Engine(model).run([Job((1,), 1)])


@pytest.mark.parametrize("probabilities", [{3: 1.0, 100: torch.nan}, {3: 1.0, 149: torch.nan}, {3: 0.0}])
def test_an_edit_that_leaves_no_distribution_is_an_error(engine, probabilities):
    with pytest.raises(LeakbenchError, match="The logits defense"):
        engine.run([Job((1,), 1)], fixed(probabilities))
