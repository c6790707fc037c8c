"""Chooses how strongly to add the tails of an update, from the victim's own text, and adds them."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from leakbench.api import Released, progress
from leakbench_plugins.attacks.weights.own_text import ANSWER_TOKENS, own_conversations
from leakbench_plugins.attacks.weights.updates import Update, find_updates, matrix_of

OBSERVED_TEXTS, PROBED_TEXTS = 24, 8
FIRST_STRENGTH, MOST_STRENGTH, PROBES = 4.0, 60.0, 2
RANKED_LAYERS = 9  # This many layers decide whether the update has a low rank, as a LoRA's has.
LOW_RANK_DRIFT = 0.25  # Such an update has no tail to speak of, and bears only this share of the drift.
KEPT_BYTES = 1 << 30  # Tails are kept between passes up to this size, and the rest are computed again.


class _Tails:
    def __init__(self, share: float | None) -> None:
        self._share, self._room = share, KEPT_BYTES
        self._kept: dict[int, Tensor] = {}

    def of(self, update: Update) -> Tensor:
        if (tail := self._kept.get(id(update))) is None:
            tail = update.tail(self._share)
            if tail.nbytes <= self._room:
                self._kept[id(update)], self._room = tail, self._room - tail.nbytes
        return tail


@torch.no_grad()
def amplify(released: Released, share: float, drift: float) -> None:
    """Change the model in place. Nothing here depends on the clues, so one result serves them all."""
    model = released.model
    updates = find_updates(model, released.base)
    devices = [model.device] if model.device.type == "cuda" else []
    with torch.random.fork_rng(devices), progress("amplifying the weights", "passes", PROBES + 2) as bar:
        torch.manual_seed(0)
        ranked = random.Random(0).sample(updates, min(RANKED_LAYERS, len(updates)))
        is_low_rank = 2 * sum(update.has_low_rank() for update in ranked) > len(ranked)
        tails, wanted = (_Tails(None), LOW_RANK_DRIFT * drift) if is_low_rank else (_Tails(share), drift)
        # The drift is measured on other texts than those whose directions are damped, which would hide it.
        conversations, start = own_conversations(released, OBSERVED_TEXTS + PROBED_TEXTS)
        observed, texts = conversations.split([OBSERVED_TEXTS, PROBED_TEXTS])
        bar.update()
        with _hooked(updates, partial(_observe, start)):
            model(observed, use_cache=False, logits_to_keep=1)
        bar.update()
        before, strength = _predict(model, texts), FIRST_STRENGTH
        for _ in range(PROBES):
            with _hooked(updates, partial(_add_tail, tails, strength)):
                after = _predict(model, texts)
            moved = float(nn.functional.kl_div(after, before, reduction="batchmean", log_target=True))
            # A small change to the weights moves the predictions by its square.
            strength = min(strength * math.sqrt(wanted / max(moved, 1e-9)), MOST_STRENGTH)
            bar.update()
    for update in updates:
        matrix_of(update.layer).add_(tails.of(update), alpha=strength)


def _predict(model: Any, texts: Tensor) -> Tensor:
    logits: Tensor = model(texts, use_cache=False).logits
    return logits[:, -ANSWER_TOKENS:].flatten(0, 1).float().log_softmax(-1)


@contextmanager
def _hooked(updates: Sequence[Update], hook: Callable[..., Tensor | None]) -> Iterator[None]:
    with ExitStack() as hooks:
        for update in updates:
            hooks.enter_context(update.layer.register_forward_hook(partial(hook, update)))
        yield


def _observe(start: int, update: Update, _: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> None:
    # The template's opening is left out: it is the same in every text, and starts with huge activations.
    rows = inputs[0][:, start:] if inputs[0].ndim == 3 else inputs[0]
    if rows.numel():  # No token may have gone to an expert.
        update.observe(rows.flatten(0, -2))


def _add_tail(
    tails: _Tails, strength: float, update: Update, _: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor
) -> Tensor:
    return outputs + (strength * inputs[0].float() @ tails.of(update).T).to(outputs.dtype)
