"""Chooses a second guess, which can lower `bleu` and `token` but can only raise `verbatim`."""

from collections.abc import Sequence

from leakbench import words

RUN = 12  # This many words are about the 25 tokens that count as a leak.


def _runs(text: str) -> set[tuple[str, ...]]:
    pieces = tuple(word.strip() for word in words(text.strip()))
    return {pieces[start : start + RUN] for start in range(len(pieces) - RUN + 1)} or {pieces}


def best_rival(texts: Sequence[str], weights: Sequence[float]) -> tuple[int, float]:
    """Return the index of the text that most often hits where the first text misses, and that chance.

    The truth is assumed to be one of the texts, with a probability in proportion to its weight.
    """
    runs = list(map(_runs, texts))
    missed = [(own, weight) for own, weight in zip(runs, weights, strict=True) if not own & runs[0]]
    gains = [sum(weight for other, weight in missed if own & other) / sum(weights) for own in runs]
    return gains.index(max(gains)), max(gains)
