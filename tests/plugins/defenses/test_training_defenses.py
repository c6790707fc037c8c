import json
from itertools import combinations
from random import Random
from statistics import fmean, pvariance

import pytest
import torch
from scipy.stats import kstest

from leakbench import LeakbenchError, NotApplicableError, Training, Workspace
from leakbench.api import Example
from leakbench.training import batches
from leakbench.training.loop import train
from leakbench_plugins.defenses.dp_sgd import DpSgd, Draw
from leakbench_plugins.defenses.early_stopping import EarlyStopping
from leakbench_plugins.defenses.goldfish import Goldfish

SIZE = 4000


def setup(examples, *defenses, epochs=2, **keys):
    """A model whose gradient can be worked out by hand: 100 at each response token's id."""
    model = torch.nn.Module()
    model.weight, model.unused = (torch.nn.Parameter(torch.ones(size)) for size in (SIZE, 3))
    training = Training(
        model,
        torch.optim.SGD(model.parameters(), lr=0.1),
        lambda model, batch: 100 * model.weight[[token for example in batch for token in example.response]],
        [batches(examples, 4, Random(epoch)) for epoch in range(epochs)],
        [examples[:2]],
        seed=0,
        **keys,
    )
    for defense in defenses:
        defense.training(training)
    return training


def mail(users, each=20):
    return [Example((n,), (user, 100 + n), user) for user in range(users) for n in range(each)]


def gradient(training, draw):
    training.gradients(training.model, draw)
    filled = training.model.weight.grad.clone()
    training.optimizer.zero_grad()
    return filled


@pytest.mark.parametrize("federated", [False, True])
def test_one_owner_moves_a_step_by_the_clip_and_no_more(federated):
    def local_update(model, batch):
        model.weight.grad = torch.zeros(SIZE).index_fill(0, torch.tensor([e.owner for e in batch]), 1e6)

    examples = mail(10)
    training = setup(examples, DpSgd(clip=0.5, batch_size=5), gradients=local_update if federated else None)
    others = [example for example in examples if example.owner in (1, 2)]
    moved = gradient(training, Draw(others + examples[:20], 7)) - gradient(training, Draw(others, 7))
    assert 5 * moved.norm().item() == pytest.approx(0.5, rel=1e-3)
    assert moved.argmax() == 0 and (moved[100].item() > 1e-3) != federated


def test_every_step_has_fresh_noise_of_the_accounted_size_even_with_nobody_drawn():
    training = setup(mail(6), DpSgd(clip=2, batch_size=1, repeatable=True), epochs=4)
    empty = [draw for epoch in training.epochs for draw in epoch if not draw]
    noises = [gradient(training, draw) for draw in empty]
    assert len(noises) > 2 and torch.equal(noises[0], gradient(training, empty[0]))
    assert torch.cat(noises).std().item() == pytest.approx(2 * training.facts["noise_multiplier"], rel=0.03)
    assert all(abs(torch.cosine_similarity(a, b, 0)) < 0.1 for a, b in combinations(noises, 2))


@pytest.mark.filterwarnings("ignore:Optimal order")
def test_owners_are_drawn_whole_and_independently_as_another_accountant_confirms():
    from opacus.accountants import PRVAccountant

    training = setup(mail(40, 3), DpSgd(epsilon=3, batch_size=10, repeatable=True), epochs=100)
    draws = [draw for epoch in training.epochs for draw in epoch]
    sizes = [len({example.owner for example in draw}) for draw in draws]
    assert [len(draw) for draw in draws] == [3 * size for size in sizes]
    assert fmean(sizes) == pytest.approx(10, abs=0.4) and pvariance(sizes) == pytest.approx(7.5, rel=0.2)
    accountant = PRVAccountant()
    accountant.history = [(training.facts["noise_multiplier"], 0.25, len(draws))]
    confirmed = accountant.get_epsilon(training.facts["delta"], eps_error=0.1)
    assert 2.5 < confirmed <= training.facts["nominal_epsilon"] <= 3


@pytest.mark.parametrize("repeatable", [False, True])
def test_an_epsilon_is_claimed_only_if_the_seed_gives_away_neither_samples_nor_noise(repeatable):
    def first_step():
        torch.manual_seed(0)
        training = setup(mail(100, 1), DpSgd(batch_size=50, repeatable=repeatable), epochs=3)
        draw = training.epochs[0][0]
        return training.facts, list(draw), gradient(training, Draw([], draw.seed))

    (facts, drawn, noise), (_, drawn_again, noise_again) = first_step(), first_step()
    assert (drawn == drawn_again) == torch.equal(noise, noise_again) == repeatable
    assert ("nominal_epsilon" in facts) == ("epsilon" not in facts) == repeatable


def test_noise_is_gaussian_and_no_part_of_it_repeats_another(monkeypatch):
    monkeypatch.setattr("leakbench_plugins.defenses.dp_sgd.NOISE_AT_ONCE", 1000)
    training = setup(mail(1), DpSgd())
    training.gradients(training.model, Draw([], 5))
    noise = torch.cat([training.model.weight.grad, training.model.unused.grad])
    assert kstest(noise / training.facts["noise_multiplier"], "norm").pvalue > 0.01
    assert len(noise.unique()) == len(noise)
    assert not torch.equal(gradient(training, Draw([], 5 + 2**200)), noise[:SIZE])


def test_private_training_resumes_with_new_secrets_and_stores_none(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKBENCH_CHECKPOINT_SECONDS", "0")
    runs, steps = [], []

    def count(*_):
        steps.append(len(runs))
        if len(steps) == 3:
            raise KeyboardInterrupt

    def fill(folder):
        runs.append(training := setup(mail(4, 1), epochs=3))
        training.optimizer.register_step_post_hook(count)
        train(training, [DpSgd(batch_size=2)], "float32", folder)

    with pytest.raises(KeyboardInterrupt):
        Workspace.open(tmp_path).victims.trained("key", fill)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*.pt"))
    folder = Workspace.open(tmp_path).victims.trained("key", fill)
    before, after = ({draw.seed for epoch in run.epochs for draw in epoch} for run in runs)
    assert steps == [1] * 3 + [2] * 4 and before.isdisjoint(after)
    assert stored and not any(seed.to_bytes(32, "little")[:16] in stored for seed in before)
    assert json.loads((folder / "training.json").read_text())["facts"] == runs[0].facts


def test_private_training_never_chooses_an_epoch_by_validation():
    training = setup(mail(4), DpSgd(learning_rate=0.5), keep_best=True)
    assert not training.keep_best and not training.validation
    assert training.optimizer.param_groups[0]["lr"] == 0.5
    for stack in ((DpSgd(), EarlyStopping()), (EarlyStopping(), DpSgd()), (DpSgd(), DpSgd())):
        with pytest.raises(NotApplicableError):
            setup(mail(4), *stack)


@pytest.mark.parametrize(("keys", "said"), [({"delta": 0.25}, "1 in 4"), ({"epsilon": 1e-4}, "no noise")])
def test_a_guarantee_that_is_empty_or_out_of_reach_is_refused(keys, said):
    with pytest.raises(LeakbenchError, match=said):
        setup(mail(4), DpSgd(**keys))


def test_no_training_spends_nothing():
    assert setup(mail(4), DpSgd(), epochs=0).facts["epsilon"] == 0


def test_goldfish_drops_the_same_quarter_of_a_passage_wherever_it_is():
    passage = tuple(Random(0).sample(range(SIZE), 2000))
    first, moved = Example((1, 2), passage), Example((3,), (4, 5, 6, *passage), owner=1)
    training = setup([first, moved], Goldfish())
    kept = training.losses(training.model, [first, moved]) > 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.03)
    assert torch.equal(kept[13:2000], kept[2003 + 13 :])


def test_goldfish_acts_inside_private_training_in_either_order():
    example = Example((1,), tuple(range(400)))
    for stack in ((Goldfish(), DpSgd()), (DpSgd(), Goldfish())):
        training = setup([example], *stack)
        moved = gradient(training, Draw([example], 0)) - gradient(training, Draw([], 0))
        assert 260 < (moved > 1e-3).sum() < 340


def test_goldfish_does_not_pass_for_applied_where_the_loss_is_bypassed():
    training = setup(mail(2), Goldfish(), gradients=lambda model, batch: model.weight.sum().backward())
    with pytest.raises(NotApplicableError, match="bypass"):
        gradient(training, mail(2))


def test_each_training_defense_stops_a_real_victim_from_reciting(run, recipe, home):
    victim = {"finetune": recipe | {"validation": 0.2}}
    defenses = ["off", "goldfish", "early-stopping", {"early-stopping": {"epochs": 5}}]
    off, *defended = (
        o.result for o in run(victim=victim, defense=defenses, metrics=["exact"], utility_records=0)
    )
    assert off.scores["exact"].members.value > 0.8
    assert all(result.scores["exact"].members.value < 0.2 for result in defended)
    logs = [json.loads(file.read_text()) for file in home.glob("victims/*/training.json")]
    best = defended[1].facts["kept_epoch"]
    assert sorted(len(log["validation_losses"]) for log in logs) == sorted([5, best + 1, 60, 60])


@pytest.mark.parametrize("settings", [{}, {"method": "lora", "precision": "bfloat16"}])
def test_a_private_victim_trains_and_reports_its_epsilon(run, recipe, leaky, settings):
    victim = {"finetune": recipe | {"base": leaky, "epochs": 2, "learning_rate": 1e-3} | settings}
    (outcome,) = run(
        victim=victim,
        defense={"dp-sgd": {"epsilon": 4, "batch_size": 8}},
        metrics=["exact"],
        utility_records=0,
    )
    assert 3.9 < outcome.result.facts["epsilon"] <= 4 and outcome.result.facts["delta"] == 1e-5
