"""Reads the sequences out of a collator's batch, whether it is padded on either side or packed."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from leakbench.common.errors import LeakbenchError

IGNORED = -100  # Transformers leaves a position with this label out of the loss.


class Labelled(NamedTuple):
    ids: tuple[int, ...]
    positions: list[int]  # The loss covers the tokens at these indices of `ids`.
    row: int
    columns: list[int]  # These are the same positions, as columns of the batch.


def sequences(inputs: Mapping[str, Any]) -> Iterator[Labelled]:
    """Yield each sequence that has a token to learn, without its padding."""
    ids, labels = inputs.get("input_ids"), inputs.get("labels")
    if ids is None or labels is None or ids.shape != labels.shape or "shift_labels" in inputs:
        raise LeakbenchError("this fix needs batches with `input_ids`, and unshifted `labels` of that shape")
    mask, numbering = inputs.get("attention_mask"), inputs.get("position_ids")
    for row, (tokens, wanted) in enumerate(zip(ids.tolist(), labels.tolist(), strict=True)):
        if any(label not in (token, IGNORED) for token, label in zip(tokens, wanted, strict=True)):
            raise LeakbenchError(f"this fix needs each label to be its position's own token, or {IGNORED}")
        columns = list(range(len(tokens)))
        if mask is not None and mask.ndim == 2:
            columns = mask[row].nonzero().flatten().tolist()
        # In a packed row, each sequence counts its positions from 0 again.
        starts = [] if numbering is None else (numbering[row, columns] == 0).nonzero().flatten().tolist()
        for start, end in pairwise([0, *starts, len(columns)]):
            own = columns[start:end]
            # Nothing predicts a sequence's first token, whatever its label.
            if positions := [index for index in range(1, len(own)) if wanted[own[index]] != IGNORED]:
                yield Labelled(tuple(tokens[c] for c in own), positions, row, [own[i] for i in positions])
