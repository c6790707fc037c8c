"""Runs a transformers model in two halves, its body and its head, with attention that the caller supplies."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedModel

from leakbench.engine.attention import Scoring

IMPLEMENTATION = "leakbench"
# transformers passes these arguments to an attention function, but they do not change its result.
BOOKKEEPING = frozenset({"position_ids", "use_cache", "cache_position", "return_dict"})

LayerAttention = Callable[[Tensor, Tensor, Tensor, Scoring], Tensor]
_current: ContextVar[LayerAttention] = ContextVar("attention")


class UnservedError(Exception):
    """Raised when the model does something that the shared path does not support."""


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    is_causal: bool | None = None,
    **settings: object,
) -> tuple[Tensor, None]:
    # No mask function is registered for this implementation, so a mask here is of the model's own making.
    if attention_mask is not None or not (is_causal or getattr(module, "is_causal", True)):
        raise UnservedError("its attention is not simply causal")
    for name, setting in settings.items():
        if name not in BOOKKEEPING and (isinstance(setting, Tensor) or setting):
            raise UnservedError(f"its attention takes `{name}`")
    scale = query.shape[-1] ** -0.5 if scaling is None else float(scaling)
    return _current.get()(query, key, value, Scoring(scale, sliding_window or 0, float(softcap or 0))), None


AttentionInterface.register(IMPLEMENTATION, _attention)


class Halves:
    """Runs a model's body and its head separately. Its attention must be set to `IMPLEMENTATION`."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._body: Any = model.get_decoder()
        self._embed = model.get_input_embeddings()
        self._output_type: Any = None
        self.device = model.device

    def body(self, inputs: list[int | Tensor], positions: Tensor, attention: LayerAttention) -> Tensor:
        """Return the final hidden states, [rows, hidden]. Each layer calls `attention` in turn."""
        soft = {row: item for row, item in enumerate(inputs) if isinstance(item, Tensor)}
        tokens = [0 if row in soft else item for row, item in enumerate(inputs)] if soft else inputs
        ids = torch.tensor([tokens], device=self.device)
        if soft:
            embeddings = self._embed(ids)
            embeddings[0, list(soft)] = torch.stack([vector.to(embeddings) for vector in soft.values()])
        given = {"inputs_embeds": embeddings} if soft else {"input_ids": ids}
        token = _current.set(attention)
        try:
            output = self._body(**given, position_ids=positions[None], use_cache=False)
        finally:
            _current.reset(token)
        self._output_type = type(output)
        return output.last_hidden_state[0]

    def head(self, hidden: Tensor) -> Tensor:
        """Return the logits, [rows, vocabulary].

        The model's own forward runs with its body skipped, so that it still caps or scales the logits.
        """
        output = self._output_type(last_hidden_state=hidden[None])
        ids = torch.zeros(1, len(hidden), dtype=torch.long, device=self.device)
        own_forward = vars(self._body).get("forward")
        try:
            self._body.forward = lambda *_, **__: output
            return self._model(input_ids=ids, use_cache=False).logits[0]
        finally:
            vars(self._body).pop("forward", None)
            if own_forward is not None:
                self._body.forward = own_forward
