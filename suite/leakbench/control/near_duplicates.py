"""Finds held-out records that are copies or near-duplicates of members."""

from collections import Counter
from collections.abc import Iterable, Sequence

from leakbench.common.records import Record
from leakbench.text.duplicates import MIN_SHARED, Phrase, phrases_of, plain_words

NEAR_SHARE = 0.6  # A near-duplicate has this share of its distinctive phrases in one member.
# A phrase that occurs in a twentieth of all records is template wording or a greeting. That number of records
# is clamped to these bounds.
MIN_COMMON, MAX_COMMON = 4, 20


def without_members(held_out: Sequence[Record], members: Sequence[Record]) -> list[Record]:
    """Return the held-out records that are neither a copy nor a near-duplicate of a member.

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
