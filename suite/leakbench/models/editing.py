"""Serves a copy of a victim whose weights an attacker has changed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from leakbench.models.codec import Codec
from leakbench.models.devices import cast_weights
from leakbench.models.loading import Weights
from leakbench.models.served import TokenModel

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class Released(NamedTuple):
    """What an attacker with `weights` access holds."""

    model: "PreTrainedModel"  # This copy of the victim is the attacker's to change. Any adapter is merged.
    base: "PreTrainedModel"  # This one is on the CPU, where only the layers that are read take memory.
    codec: Codec  # This turns prompts into token ids, as the victim's own template does.


# An edit changes `Released.model` in place. Equal edits must make equal changes, since their result is kept.
WeightsEdit = Callable[[Released], None]


def serve_edited(released: Released, edit: WeightsEdit, dtype: str, fastest: str = "cpu") -> TokenModel:
    """Make the edit, and serve the result by the `fastest` of the engine's paths or a slower one."""
    from leakbench.engine.runner import Engine

    edit(released)
    cast_weights(released.model, dtype)
    return TokenModel(Engine(released.model.eval(), fastest=fastest), released.codec)


def release(victim: Weights, base: Weights, served: TokenModel, device: str) -> Released:
    """Load both models. The victim is not rounded to bf16 yet, which would blur its change from the base."""
    model = victim.load("float32" if served.dtype == "float32" else "auto")
    return Released(model.to(device), base.load("auto"), served.codec)  # type: ignore[arg-type]
