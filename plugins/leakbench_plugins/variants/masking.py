"""Masks part of a text, for the word variant and the sentence variant."""

from collections.abc import Sequence
from random import Random


def masked(pieces: Sequence[str], share: float, mask: str, seed: int) -> str:
    """Keep a share of the pieces, and at least one. A larger share keeps all that a smaller one does."""
    order = [index for index, piece in enumerate(pieces) if piece.strip()]
    Random(f"{seed}/{pieces}").shuffle(order)
    hidden = set(order[max(1, round(share * len(order))) :])
    return "".join(
        mask + piece[len(piece.rstrip()) :] if i in hidden else piece for i, piece in enumerate(pieces)
    )
