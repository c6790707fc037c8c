"""Finds out whether an adapter was trained on a base that had been quantized as it was loaded.

QLoRA leaves no record of that in the adapter, and on the 16-bit base the adapter may hide what it knows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from leakbench.common.errors import InputError
from leakbench.common.records import Record
from leakbench.models.checkpoints import FourBit, quantization_of
from leakbench.models.fitting import answer_loss, find_rendering
from leakbench.models.loading import Weights
from leakbench.models.renderings import Rendering
from leakbench.models.served import TokenModel

LEAST_GAIN = 0.02  # A 4-bit base is used if it lowers the members' loss by this share.


def trained_rounding(
    weights: Weights, serve: Callable[[Weights], TokenModel], members: Sequence[Record]
) -> FourBit | None:
    """Return the 4-bit format of the base under which the adapter predicts its members best, if any."""
    if not weights.adapter or quantization_of(weights.model):
        return None
    renderings: list[Rendering] = []

    def loss(model: TokenModel) -> float:
        if not renderings:  # Rounding seldom changes which rendering is best, so that is searched for once.
            fit = find_rendering(model, members)
            renderings.extend(
                [Rendering("", model.codec.template or ""), *([fit.best.rendering] if fit else [])]
            )
        return min(answer_loss(model, rendering, members) for rendering in renderings)

    losses: dict[FourBit | None, float] = {}
    for kind in get_args(FourBit):
        try:
            losses[kind] = loss(serve(replace(weights, rounded_to=kind)))
        except InputError as error:
            serve(weights)  # A fault that has nothing to do with quantizing is raised here, as it is.
            cause = f"it may have been trained on a 4-bit base, which could not be tried ({error})"
            raise InputError(weights.adapter.name, None, f"{cause}. Merge it and audit the result") from None
    # The usual case is served last, so that it is still loaded when it wins.
    unrounded = (1 - LEAST_GAIN) * loss(serve(weights))
    best = min(losses, key=losses.__getitem__)
    return best if losses[best] < unrounded else None
