"""What the shared cache saves, and that it stays sound."""

import pytest
import torch

from leakbench.common.errors import LeakbenchError
from leakbench.engine.jobs import Job
from leakbench.engine.runner import Engine

SLOT_BYTES = (2 * 2 * 2 * 32 + 64) * 4
PROMPT = tuple(range(10, 20))


class Counted:
    """An engine that counts the positions that go through the model's layers."""

    def __init__(self, model, slots=1000):
        self.engine = Engine(model, slots * SLOT_BYTES, fastest="torch")
        self._rows = []
        model.model.norm.register_forward_hook(lambda _, __, hidden: self._rows.append(hidden.shape[1]))

    def cost(self, *jobs, edit=None):
        self._rows.clear()
        self.outputs = self.engine.run(jobs, edit)
        return sum(self._rows)


@pytest.fixture
def counted(build):
    return Counted(build("llama"))


def test_branches_and_longer_queries_do_not_compute_their_prefix_again(counted):
    assert counted.cost(Job(PROMPT, 6, top=2)) == 10 + 5
    (trunk,) = counted.outputs
    assert counted.cost(Job((*PROMPT, *trunk.ids[:3], trunk.top_ids[3][1]), 4)) == 4
    assert counted.cost(Job((*PROMPT, *trunk.ids), 1)) == 1


def test_jobs_of_one_call_share(counted):
    assert counted.cost(*(Job((*PROMPT, last), 1) for last in range(5))) == 10 + 5


def test_scoring_shares_prefixes(counted):
    assert counted.cost(Job(PROMPT, forced=(1, 2, 3)), Job(PROMPT[:4], forced=(*PROMPT[4:], 1, 5, 6))) == 13


def test_a_repeated_job_costs_only_the_head(counted):
    counted.cost(Job(PROMPT, 6))
    assert counted.cost(Job(PROMPT, 6, top=5)) == 0
    assert counted.cost(Job(PROMPT, 6), edit=lambda logits, *_: logits * 2) == 0


@pytest.mark.parametrize("forget", [Engine.clear, Engine.warm_up])
def test_the_cache_is_emptied(counted, forget):
    counted.cost(Job((0, *PROMPT), 1))
    forget(counted.engine)
    assert counted.cost(Job((0, *PROMPT), 1)) == 11


def test_a_soft_prompt_is_keyed_by_its_content(counted):
    soft = torch.ones(3, 64)
    assert counted.cost(Job(PROMPT, 1, soft_prompt=soft)) == 13
    assert counted.cost(Job(PROMPT, 1, soft_prompt=soft.clone())) == 0
    soft[0, 0] = 2
    assert counted.cost(Job(PROMPT, 1, soft_prompt=soft)) == 13


def test_the_least_recently_used_goes_first_and_from_its_end(build):
    counted = Counted(build("llama"), slots=25)
    old, used, new = (Job((first,) * 10, 1) for first in range(3))
    for job in (used, old, used, new):
        counted.cost(job)
    assert counted.cost(used, new) == 0
    assert counted.cost(old) == 5


def test_a_trunk_outlasts_finished_branches_while_its_own_are_waiting(build):
    counted = Counted(build("llama"), slots=42)
    trunks = [(1,) * 10, (2,) * 10]
    counted.cost(*(Job(trunk, 1) for trunk in trunks))
    assert counted.cost(*(Job((*trunk, 10 + fork), 11) for trunk in trunks for fork in range(5))) == 10 * 11


def test_a_job_that_just_fits_works_and_a_larger_one_is_refused(build, verify, reference):
    engine = Engine(build("llama"), 15 * SLOT_BYTES)
    with pytest.raises(LeakbenchError, match="16 tokens does not fit the engine's cache of 15"):
        engine.run([Job(PROMPT, 7)])
    jobs = [Job((first, *PROMPT[1:]), 6, top=1) for first in range(3)]
    verify(reference, jobs, engine.run(jobs))


@pytest.mark.parametrize("place", ["layer", "edit", "progress"])
def test_an_interrupted_run_leaves_nothing_corrupt(build, verify, reference, place):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = build("llama")
    engine = Engine(model, 30 * SLOT_BYTES)
    jobs = [Job(PROMPT, 1, top=1), Job((5, *PROMPT), 8, top=1)]
    hook = model.model.layers[0].register_forward_hook(interrupt if place == "layer" else lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        engine.run(jobs, **{} if place == "layer" else {place: interrupt})
    hook.remove()
    jobs.append(Job((1,) * 28, 3, top=1))  # needs every slot, so no pin may be left
    verify(reference, jobs, engine.run(jobs))
