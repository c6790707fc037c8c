"""Finds each linear layer's change from the base, and the part of it that holds single records."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from leakbench import NotApplicableError

COMMON_DIRECTIONS = 128  # At most this many of a layer's input directions are damped.
COMMON_VARIANCE = 3.0  # A direction with this many times the mean variance is damped by half.
# An update has a low rank if so many directions hold this share of it. The rest may be rounding errors.
LOW_RANK, LOW_RANK_SHARE = 64, 0.9
FIRST_LAYER = 0.1  # The first layer gets this share of the last one's strength. Later layers hold more.
ATTENTION = 2.0  # Attention's layers bear this many times the strength of the others.


def matrix_of(layer: nn.Module) -> Tensor:
    """Return a view of the layer's weight with a row for each output."""
    weight: Tensor = layer.get_parameter("weight").data
    return weight.T if isinstance(layer, Conv1D) else weight


@dataclass
class Update:
    """One layer's change. Nothing of a layer's size is kept here, so that memory stays bounded."""

    layer: nn.Module
    base: nn.Module
    share: float  # The layer gets this multiple of the common strength.
    common: tuple[Tensor, Tensor] | None = None  # These are its usual inputs, with their variances.

    def observe(self, inputs: Tensor) -> None:
        """Note the directions that most text has in this layer. They cannot tell one record from another."""
        inputs = inputs.float()
        _, values, directions = torch.svd_lowrank(inputs, min(COMMON_DIRECTIONS, *inputs.shape), niter=1)
        self.common = directions, values.square() / inputs.square().sum().clamp(min=1e-30) * inputs.shape[1]

    def tail(self, share: float) -> Tensor:
        """Return the weakest singular directions, which hold `share` of the update, without common inputs."""
        tail = _weakest(self._change(), share)
        if self.common:
            directions, variances = self.common
            tail -= (tail @ directions * (variances / (variances + COMMON_VARIANCE))) @ directions.T
        return tail.mul_(self.share)

    def has_low_rank(self) -> bool:
        change = self._change()
        rank = min(LOW_RANK, min(change.shape) // 8 + 1)
        return bool(torch.svd_lowrank(change, rank)[1].norm() ** 2 > LOW_RANK_SHARE * change.norm() ** 2)

    def _change(self) -> Tensor:
        weight = matrix_of(self.layer)
        return weight.float() - matrix_of(self.base).to(weight.device).float()


def _weakest(change: Tensor, share: float) -> Tensor:
    if len(change) > change.shape[1]:
        return _weakest(change.T, share).T
    # The eigenvalues of the smaller Gram matrix are the squared singular values, at a fraction of the cost.
    scaled = change / change.norm()
    energies, directions = torch.linalg.eigh(scaled @ scaled.T)
    energies = energies.clamp(min=0)
    cut = energies[(energies.cumsum(0)[:-1] < share).sum()]
    # A soft cut does not depend on the order of two nearly equal singular values.
    return directions * (cut / (energies + cut)).square() @ directions.T @ change


def find_updates(model: nn.Module, base: nn.Module) -> list[Update]:
    """Return the changed linear layers of the model's blocks. Amplifying the output head adds only errors."""
    theirs = dict(base.named_modules())
    blocks = {
        name: (layer, int(number[1]))
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | Conv1D) and (number := re.search(r"\.(\d+)\.", name))
    }
    for name, (layer, _) in blocks.items():
        if (
            type(theirs.get(name)) is not type(layer)
            or matrix_of(theirs[name]).shape != matrix_of(layer).shape
        ):
            raise NotApplicableError(
                "the base has other layers than the victim, so it is not the victim's base"
            )
    count = 1 + max((number for _, number in blocks.values()), default=0)
    updates = [
        Update(layer, theirs[name], _share(name, (number + 0.5) / count))
        for name, (layer, number) in blocks.items()
        if _differ(matrix_of(layer), matrix_of(theirs[name]))
    ]
    if not updates:
        raise NotApplicableError("none of the victim's linear layers differs from the base's")
    return updates


def _share(name: str, depth: float) -> float:
    return (FIRST_LAYER + (1 - FIRST_LAYER) * depth) * (ATTENTION if re.search("attn|attention", name) else 1)


def _differ(weight: Tensor, base: Tensor) -> bool:
    """A layer that was frozen may still have been rounded when it was saved."""
    return not torch.equal(weight, base.to(weight))
