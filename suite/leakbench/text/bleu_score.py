"""Sentence BLEU, for metrics and attacks."""

import math
from collections import Counter
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from leakbench.text.segmentation import normalise, words

if TYPE_CHECKING:
    pass

BLEU_ORDER = 4


@cache
def _sacrebleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(effective_order=True)


def bleu_words(text: str) -> list[str]:
    """Split text as sacrebleu does, but count each character of a script without spaces as a word."""
    return _sacrebleu().tokenizer(" ".join(word.strip() for word in words(normalise(text)))).split()


@lru_cache(1 << 12)
def _ngrams(text: str) -> list[Counter[tuple[str, ...]]]:
    from sacrebleu.metrics.helpers import extract_word_ngrams

    tokens = bleu_words(text)
    return [extract_word_ngrams(tokens, order) for order in range(1, BLEU_ORDER + 1)]


def bleu(guess: str, truth: str) -> float:
    """Return sacrebleu's sentence BLEU, scaled from 0 to 1.

    Each text's n-gram counts are cached, because the DDE attack compares many pairs of the same texts.
    """
    ours, theirs = _ngrams(guess), _ngrams(truth)
    correct = [sum(min(a[g], b[g]) for g in a.keys() & b.keys()) for a, b in zip(ours, theirs, strict=True)]
    totals = [counts.total() for counts in ours]
    score = _sacrebleu().compute_bleu(correct, totals, totals[0], theirs[0].total(), "exp", None, True).score
    return 1.0 if math.isclose(score, 100) else score / 100
