"""Checks that the held-out records are a fair control: not members in disguise, and not unlike them."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

from leakbench.copies import MIN_SHARED, Phrase, phrases_of, plain_words
from leakbench.records import Record
from leakbench.roc import auc_interval

NEAR_SHARE = 0.6  # of a record's distinctive phrases, found in one member
# A phrase that a twentieth of all records hold, within these bounds, is template wording or a greeting.
MIN_COMMON, MAX_COMMON = 4, 20

BLIND_ALARM = 0.6  # the groups can be told apart when the interval lies above this
BLIND_CONFIDENCE = 0.99
FOLDS = 5
MAX_BLIND_TEXTS = 1000  # of each group
MAX_BLIND_CHARACTERS = 1000  # of each text; its length counts in full


def without_members(held_out: Sequence[Record], members: Sequence[Record]) -> list[Record]:
    """The held-out records that are neither a copy nor a near-duplicate of a member.

    A copy has the same words, leaving aside letter case, punctuation and the system prompt. A
    near-duplicate has `NEAR_SHARE` of its distinctive three-word phrases, or of those of its answers, in one
    member. Only the held-out records are indexed; the members are read once.
    """
    if not held_out:
        return []
    texts = [plain_words(record.text) for record in held_out]
    common = min(max((len(held_out) + len(members)) // 20, MIN_COMMON), MAX_COMMON)
    counts = Counter(phrase for words in texts for phrase in set(phrases_of(words)))
    distinctive = {phrase for phrase, count in counts.items() if count < common}
    holders: dict[Phrase, list[int]] = {phrase: [] for phrase in distinctive}
    uncopied = {b" ".join(words) for words in texts}

    for index, member in enumerate(members):
        words = plain_words(member.text)
        uncopied.discard(b" ".join(words))
        for phrase in distinctive.intersection(phrases_of(words)):
            holders[phrase].append(index)
            if counts[phrase] + len(holders[phrase]) >= common:
                distinctive.remove(phrase)

    def near_a_member(phrases: Iterable[Phrase]) -> bool:
        own = distinctive.intersection(phrases)
        shared = Counter(index for phrase in own for index in holders[phrase])
        return max(shared.values(), default=0) >= max(NEAR_SHARE * len(own), MIN_SHARED)

    return [
        record
        for record, words in zip(held_out, texts, strict=True)
        if b" ".join(words) in uncopied
        and not near_a_member(phrases_of(words))
        and not near_a_member(
            phrase for pair in record.pairs() for phrase in phrases_of(plain_words(pair.response))
        )
    ]


def blind_auc(members: Sequence[str], held_out: Sequence[str], seed: int) -> tuple[float, float, float]:
    """How well a classifier that never sees the victim tells the groups apart: the AUC and its interval."""
    first, second = (list(group.values()) for group in blind_scores(members, held_out, seed))
    return auc_interval(first, second, BLIND_CONFIDENCE, cross_fitted=True) if first else (0.5, 0.0, 1.0)


def blind_scores(
    members: Sequence[str], held_out: Sequence[str], seed: int
) -> tuple[dict[int, float], dict[int, float]]:
    """That classifier's scores in each group, by index. A large group is sampled, and tiny ones get none."""
    if min(len(members), len(held_out)) < FOLDS:
        return {}, {}
    draw = random.Random(seed)
    first, second = (draw.sample(range(len(g)), min(len(g), MAX_BLIND_TEXTS)) for g in (members, held_out))
    texts = [members[index] for index in first] + [held_out[index] for index in second]
    scores = map(float, _out_of_fold_scores(texts, [1] * len(first) + [0] * len(second)))
    return {index: next(scores) for index in first}, {index: next(scores) for index in second}


def _out_of_fold_scores(texts: list[str], labels: list[int]) -> Sequence[float]:
    import numpy as np
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    starts = [text[:MAX_BLIND_CHARACTERS] for text in texts]
    # No feature is made with the labels, so one set serves every fold.
    features = [
        TfidfTransformer(sublinear_tf=True).fit_transform(
            HashingVectorizer(
                analyzer=unit,
                ngram_range=sizes,
                lowercase=False,
                n_features=2**16,
                alternate_sign=False,
                norm=None,
            ).transform(starts)
        )
        for unit, sizes in (("word", (1, 2)), ("char", (1, 3)))
    ]
    # At full size, chance differences in length would drown the thousands of small text features.
    length = 0.1 * scale(np.log1p([[len(text)] for text in texts]))
    model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear", dual=True, random_state=0)
    matrix = hstack([*features, length], format="csr")
    return cross_val_predict(model, matrix, np.array(labels), cv=FOLDS, method="decision_function")
