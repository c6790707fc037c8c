"""Chooses a second guess: it costs on `bleu` and `token`, and can only gain on `verbatim`."""

from collections.abc import Sequence

from leakbench import words

RUN = 12  # words, which are about the 25 tokens that count as a leak


def _runs(text: str) -> set[tuple[str, ...]]:
    pieces = tuple(word.strip() for word in words(text.strip()))
    return {pieces[start : start + RUN] for start in range(len(pieces) - RUN + 1)} or {pieces}


def best_rival(texts: Sequence[str], weights: Sequence[float]) -> tuple[int, float]:
    """The text that hits most often where the first misses, if the truth is one of them; and how often."""
    runs = list(map(_runs, texts))
    missed = [(own, weight) for own, weight in zip(runs, weights, strict=True) if not own & runs[0]]
    gains = [sum(weight for other, weight in missed if own & other) / sum(weights) for own in runs]
    return gains.index(max(gains)), max(gains)
