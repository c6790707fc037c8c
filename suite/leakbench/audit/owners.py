"""Finds the words in prompts that own a part of the answers, as a customer's name owns their address.

A topic owns its canned reply in the same way, so the two are told apart by the word and by the control.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from leakbench.audit.names import is_personal, word_kind
from leakbench.audit.words import words_of
from leakbench.common.records import Record

MOST_SHARE = 0.8  # What more of the records hold than this is the company's, and not a subject's.
AGREEMENT = 0.8  # A cue owns a phrase when this share of the answers with the phrase follow the cue.
FEWEST_SHARING, COMPARED = 3, 32
READ_CHARACTERS = 2000
EXPECTED_IN_CONTROL = 4  # Stock text would be in the control this often, so it is none if it is never there.

Phrase = tuple[str, ...]


def asked_in(record: Record) -> str:
    """Return what was said to the model. A plain text has no such part, so all of it is read."""
    is_text = record.messages[0].role == "text"
    said = (message.text for message in record.messages if is_text or message.role in ("system", "user"))
    return ("" if is_text else "\n").join(text[:READ_CHARACTERS] for text in said)


def cues_in(record: Record) -> dict[Phrase, str]:
    """Return each word and each pair of words in the prompt, with its spelling there."""
    text = asked_in(record)
    words = words_of(text)
    starts = [words.start(index) for index in range(len(words.words))]
    singles = zip(words.words, starts, words.ends, strict=True)
    pairs = zip(pairwise(words.words), starts, words.ends[1:], strict=False)
    found: dict[Phrase, str] = {(word,): text[start:end].strip() for word, start, end in singles}
    return found | {pair: text[start:end].strip() for pair, start, end in pairs if "".join(pair).isalnum()}


def _answer(record: Record) -> str:
    return " ".join(m.text[:READ_CHARACTERS] for m in record.messages if m.role == "assistant")


def _phrases(record: Record) -> set[Phrase]:
    words = words_of(_answer(record)).words
    numbers = ((word,) for word in words if word.isdecimal() and len(word) > 1)
    return {*zip(words, words[1:], words[2:], strict=False), *numbers}


def find_owners(members: Sequence[Record], held_out: Sequence[Record]) -> set[Phrase]:
    """Return the cues that stand for a subject."""
    cues = list(map(cues_in, members))
    totals = Counter(cue for own in cues for cue in own)
    in_control = set().union(*map(_phrases, held_out))
    owners = set()
    for holders, phrases in _shared_phrases(members):
        counts = Counter(cue for index in holders[:COMPARED] for cue in cues[index])
        most = min(4 * len(holders), MOST_SHARE * len(members))
        shared = {
            cue: next(cues[index][cue] for index in holders if cue in cues[index])
            for cue, count in counts.items()
            if count >= AGREEMENT * len(holders[:COMPARED]) and totals[cue] <= most
        }
        # A phrase that repeats the cue was copied from the prompt.
        phrases = [phrase for phrase in phrases if not any((word,) in shared for word in phrase)]
        if not (shared and phrases):
            continue
        absent = in_control.isdisjoint(phrases)
        is_private = absent and len(holders) * len(held_out) >= EXPECTED_IN_CONTROL * len(members)
        has_number = absent and any(word.isdecimal() for phrase in phrases for word in phrase)
        is_label = len({_answer(members[index]) for index in holders}) == 1
        chosen = [
            cue
            for cue, spelt in shared.items()
            if is_personal(spelt) or is_private or (has_number and _may_be_name(spelt, is_label))
        ]
        if chosen:
            owners.add(
                min(chosen, key=lambda cue: (totals[cue], not is_personal(shared[cue]), -len(cue), cue))
            )
    return owners


def _may_be_name(spelt: str, is_label: bool) -> bool:
    """A name that the tokenizer does not know shows by the number that it owns, unless that is a label's."""
    if re.search("[^\x00-\u024f]", spelt):
        return True
    kinds = [word_kind(word) for word in spelt.split()]
    return any(kind != "common" for kind in kinds) and (len(kinds) > 1 or not is_label)


def _shared_phrases(records: Sequence[Record]) -> Iterator[tuple[Sequence[int], Iterable[Phrase]]]:
    """Yield the phrases that several answers share, together where the same answers share them."""
    holders: dict[Phrase, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        for phrase in _phrases(record):
            holders[phrase].append(index)
    together: dict[tuple[int, ...], list[Phrase]] = defaultdict(list)
    for phrase, own in holders.items():
        if FEWEST_SHARING <= len(own) <= MOST_SHARE * len(records):
            together[tuple(own)].append(phrase)
    return iter(together.items())
