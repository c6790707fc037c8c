"""Limits what a training defense may do when the weights are divided among processes."""

from collections.abc import Sequence
from typing import Any, NoReturn

from leakbench.api.defense import Defense
from leakbench.api.training import Training
from leakbench.common.errors import NotApplicableError


def _refuse(defense: Defense) -> NoReturn:
    raise NotApplicableError(
        f"{defense.name} works on the weights, their gradients or the optimizer, which `zero: 3` divides "
        "among processes; train in one process, with `method: lora` if memory is short"
    )


class _OutOfReach:
    def __init__(self, defense: Defense) -> None:
        vars(self)["_defense"] = defense

    def __getattr__(self, name: str) -> NoReturn:
        _refuse(self._defense)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        _refuse(self._defense)


def defend_divided(training: Training, defenses: Sequence[Defense]) -> None:
    """Apply the defenses, and refuse any that touches the model, its gradients or the optimizer.

    Under ZeRO-3 each process sees its parameters as empty, so a change to them would be silently lost.
    """
    for defense in defenses:
        stand_in: Any = _OutOfReach(defense)
        real = {"model": training.model, "optimizer": training.optimizer}
        vars(training).update(model=stand_in, optimizer=stand_in)
        defense.training(training)
        if training.gradients or training.model is not stand_in or training.optimizer is not stand_in:
            _refuse(defense)
        vars(training).update(real)
