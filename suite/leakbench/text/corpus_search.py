"""Matches many outputs against many records through n-gram indexes, without comparing each pair."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from leakbench.text.bleu_score import BLEU_ORDER, bleu, bleu_words
from leakbench.text.token_runs import runs

OUTPUTS_AT_ONCE = 256


class Matches(NamedTuple):
    outputs: dict[int, int]  # This maps each matching output's index to that of one record it matches.
    records: set[int]


def run_matches(outputs: Sequence[str], records: Sequence[str], window: int) -> Matches:
    """Return the outputs and records that share a run of `window` tokens."""
    said = [set(map(hash, runs(output, window))) for output in outputs]
    wanted = set().union(*said)
    holders: dict[int, int] = {}
    matched = set()
    for index, record in enumerate(records):
        if shared := wanted.intersection(map(hash, runs(record, window))):
            matched.add(index)
            holders |= dict.fromkeys(shared - holders.keys(), index)
    found = {
        n: min(holders[run] for run in own if run in holders)
        for n, own in enumerate(said)
        if own & holders.keys()
    }
    return Matches(found, matched)


def _longest_grams(text: str) -> list[tuple[object, ...]]:
    """Return the text's 4-grams, each with the number of its repeat.

    The numbers make the overlap between two texts equal to BLEU's clipped count.
    """
    tokens = bleu_words(text)
    grams = Counter(tuple(tokens[n : n + BLEU_ORDER]) for n in range(max(1, len(tokens) - BLEU_ORDER + 1)))
    return [(gram, repeat) for gram, count in grams.items() for repeat in range(count)]


def bleu_matches(outputs: Sequence[str], records: Sequence[str], threshold: float) -> Matches:
    """Return the outputs and records whose BLEU against each other is over the threshold.

    Only pairs with enough 4-grams in common are scored.
    """
    import numpy as np
    from sklearn.feature_extraction import FeatureHasher

    # A hash collision is harmless, because it can only add a candidate pair.
    hasher = FeatureHasher(1 << 24, input_type="string", alternate_sign=False)
    index = (
        hasher.transform(map(str, _longest_grams(record)) for record in records).T.tocsr()
        if records
        else None
    )
    matches = Matches({}, set())
    for start in range(0, len(outputs) if index is not None else 0, OUTPUTS_AT_ONCE):
        part = hasher.transform(
            map(str, _longest_grams(text)) for text in outputs[start : start + OUTPUTS_AT_ONCE]
        )
        shared = (part @ index).tocoo()
        # BLEU is at most the 4-gram precision to the power 1/4.
        enough = shared.data >= threshold**BLEU_ORDER * np.asarray(part.sum(1)).ravel()[shared.row]
        for output, record in sorted(
            zip((shared.row[enough] + start).tolist(), shared.col[enough].tolist(), strict=True)
        ):
            known = output in matches.outputs and record in matches.records
            if not known and bleu(outputs[output], records[record]) > threshold:
                matches.outputs.setdefault(output, record)
                matches.records.add(record)
    return matches
