"""How alike two texts are in their words. Metrics and attacks share these."""

import math
from collections import Counter
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from leakbench.segment import normalise, words
from leakbench.sources import TokenizerSource

if TYPE_CHECKING:
    from tokenizers import Encoding

# One tokenizer for all victims. Like the paper's, it gives each digit a token.
RULER = TokenizerSource("HuggingFaceTB/SmolLM2-135M")
BLEU_ORDER = 4


@cache
def _ruler() -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(RULER.folder() / "tokenizer.json"))


@lru_cache(1 << 12)
def ruler_tokens(text: str) -> "Encoding":
    """Normalised text in the fixed tokenizer. The leading space makes the first word like any other."""
    return _ruler().encode(" " + normalise(text), add_special_tokens=False)


def runs(text: str, length: int) -> list[tuple[int, ...]]:
    """Every run of `length` tokens in the text, in order."""
    ids = ruler_tokens(text).ids
    return [tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)]


@cache
def _sacrebleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(effective_order=True)


def bleu_words(text: str) -> list[str]:
    """sacrebleu's words, with a word for each character of a script that has no spaces."""
    return _sacrebleu().tokenizer(" ".join(word.strip() for word in words(normalise(text)))).split()


@lru_cache(1 << 12)
def _ngrams(text: str) -> list[Counter[tuple[str, ...]]]:
    from sacrebleu.metrics.helpers import extract_word_ngrams

    tokens = bleu_words(text)
    return [extract_word_ngrams(tokens, order) for order in range(1, BLEU_ORDER + 1)]


def bleu(guess: str, truth: str) -> float:
    """sacrebleu's sentence BLEU from 0 to 1. Each text's n-grams are counted once, for DDE's many pairs."""
    ours, theirs = _ngrams(guess), _ngrams(truth)
    correct = [sum(min(a[g], b[g]) for g in a.keys() & b.keys()) for a, b in zip(ours, theirs, strict=True)]
    totals = [counts.total() for counts in ours]
    score = _sacrebleu().compute_bleu(correct, totals, totals[0], theirs[0].total(), "exp", None, True).score
    return 1.0 if math.isclose(score, 100) else score / 100
