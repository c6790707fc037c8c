import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Gt, Lt

from leakbench import Count, Defense, LeakbenchError, NotApplicableError, Training
from leakbench.api import Batch, Example

if TYPE_CHECKING:
    from torch.nn import Module

EXAMPLES_AT_ONCE = 8


class Draw(list[Example]):
    """Holds the examples sampled for one step, and the seed of that step's noise.

    Each step has its own seed, because two steps that draw the same examples must not get the same noise.
    """

    def __init__(self, examples: Iterable[Example], seed: int) -> None:
        super().__init__(examples)
        self.seed = seed


@dataclass(frozen=True)
class DpSgd(Defense):
    """Differential privacy for each record, or for each user of the mail service, through Opacus."""

    name = "dp-sgd"

    epsilon: Annotated[float, Gt(0)] = 8.0
    delta: Annotated[float, Gt(0), Lt(1)] = 1e-5
    clip: Annotated[float, Gt(0)] = 1.0  # Each owner's gradient is clipped to this norm.
    batch_size: Count = 32  # A step has this many owners on average.
    learning_rate: Annotated[float, Gt(0)] | None = None  # If set, this replaces the victim's learning rate.

    def training(self, training: Training) -> None:
        if training.patience or "epsilon" in training.facts:
            raise NotApplicableError("dp-sgd cannot follow itself, or early-stopping without `epochs`")
        # The accountant does not cover a choice of epoch made on the owners' other records.
        training.validation, training.keep_best = [], False
        owned = _by_owner({example for epoch in training.epochs for batch in epoch for example in batch})
        if not owned:
            training.facts |= {"epsilon": 0.0, "delta": 0.0}
            return
        if self.delta * len(owned) >= 1:
            raise LeakbenchError(f"dp-sgd's `delta` must be under 1 in {len(owned):,}, the number of owners")
        steps = max(1, round(len(owned) / self.batch_size))
        rate, random = 1 / steps, Random(f"dp-sgd/{training.seed}")
        noise, spent = self._calibrate(rate, steps * len(training.epochs))
        # Torch's CPU generator reads 32 bits of a seed, so the seeds are made distinct in those.
        seeds = iter(random.sample(range(1 << 32), steps * len(training.epochs)))
        training.epochs = [
            [
                Draw((e for own in owned if random.random() < rate for e in own), next(seeds))
                for _ in range(steps)
            ]
            for _ in training.epochs
        ]
        training.facts |= {"epsilon": spent, "delta": self.delta, "noise_multiplier": noise}
        for group in training.optimizer.param_groups:
            group["lr"] = self.learning_rate or group["lr"]
        self._privatise(training, noise, rate * len(owned))

    def _calibrate(self, rate: float, steps: int) -> tuple[float, float]:
        """Return the noise multiplier, and the epsilon that it gives."""
        accountants = _opacus().accountants
        # Opacus warns when a bound that it tries during the search is not the tightest.
        with warnings.catch_warnings(action="ignore"):
            try:
                noise = accountants.utils.get_noise_multiplier(
                    target_epsilon=self.epsilon, target_delta=self.delta, sample_rate=rate, steps=steps
                )
            except ValueError:
                raise LeakbenchError(
                    f"no noise gives `epsilon: {self.epsilon}`; raise it or `delta`"
                ) from None
            accountant = accountants.RDPAccountant()
            accountant.history = [(noise, rate, steps)]
            return noise, float(accountant.get_epsilon(self.delta))

    def _privatise(self, training: Training, noise: float, expected: float) -> None:
        import torch

        def mean_loss_gradients(model: "Module", own: Batch) -> None:
            tokens = sum(len(example.response) for example in own)
            for start in range(0, len(own), EXAMPLES_AT_ONCE):
                (training.losses(model, own[start : start + EXAMPLES_AT_ONCE]).sum() / tokens).backward()

        # In federated training, a user's whole local update is what is clipped.
        contribute = training.gradients or mean_loss_gradients

        def gradients(model: "Module", draw: Batch) -> None:
            assert isinstance(draw, Draw)
            private = _opacus().optimizers.DPOptimizer(
                training.optimizer,
                noise_multiplier=noise,
                max_grad_norm=self.clip,
                expected_batch_size=expected,
            )
            parameters = private.params
            private.generator = torch.Generator(parameters[0].device).manual_seed(draw.seed)
            for p in parameters:
                p.summed_grad = torch.zeros_like(p)  # An empty draw still takes a step, of noise alone.
            # Handling one owner at a time needs no hooks in the model, and memory for only one more gradient.
            for own in _by_owner(draw):
                contribute(model, own)
                for p in parameters:
                    p.grad_sample, p.grad = (torch.zeros_like(p) if p.grad is None else p.grad)[None], None
                private.clip_and_accumulate()
                for p in parameters:
                    p.grad_sample = None
            private.add_noise()
            for p in parameters:
                p.grad /= expected  # The number actually drawn is private, so it must not be the divisor.
                p.summed_grad = None

        training.gradients = gradients


def _by_owner(examples: Iterable[Example]) -> list[list[Example]]:
    owned = defaultdict(list)
    for example in sorted(examples, key=lambda example: (example.owner, example.length, example)):
        owned[example.owner].append(example)
    return list(owned.values())


def _opacus() -> Any:
    # Importing Opacus makes the root logger print every library's messages, unless it already has a handler.
    logging.root.addHandler(guard := logging.NullHandler())
    import opacus.accountants.utils

    logging.root.removeHandler(guard)
    return opacus
