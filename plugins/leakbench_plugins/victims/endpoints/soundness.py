"""Tells, from the replies to the members, whether a server passes on what its model wrote.

A gateway may cut every reply and call it finished, or send an error text in its place. One such reply looks
like any other, so they are compared with each other and with the true answers.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from leakbench import LeakbenchError, Prompt, Query, words
from leakbench.text import normalise

# A word is part of a stock text if this share of the replies has it. Any other may be a request's id.
COMMON = 0.05
MOST_STOCK = 0.25  # This share of the members may get a stock text that is not like their answers.
KNOWN_WORDS = 0.8  # A text is like the answers if they have this share of its words.
MOST_PREFIXES = 0.05  # This share of the replies may stop part of the way through the true answer.
LONG_PREFIX = 8  # A model seldom recites this many words and then stops in the middle of a sentence.
ERROR_WORDS = re.compile(
    r"\b(?:error|exception|unavailable|overloaded|try again|retry|rate limit\w*|too many requests|quota"
    r"|timed? ?out|gateway|went wrong|maintenance|unauthori[sz]ed|forbidden)\b"
)
_SENTENCE_END = re.compile(r"""[.!?\u3002\uff01\uff1f}\]`>]["')\u201d\u2019\u300d*]*\Z""")
_CUT = "which would hide leaks; lift the cap or the stop text in the server or its gateway"

Words = tuple[str, ...]


class Said(NamedTuple):
    text: str
    ended: bool  # The server says that the model ended the answer, and not the token limit.
    tokens: int  # This is the server's own count, or 0.
    asked: int  # The request allowed this many tokens.
    reasoned: bool  # Reasoning came before it, so the model wrote it, and may have leaked there.


class Heard(dict[Prompt, Said]):
    """Holds the greedy reply to each prompt that asks for an answer from its start."""

    def add(self, query: Query, text: str, ended: bool, tokens: int, reasoned: bool = False) -> None:
        prompt, asked = query.prompt, query.max_tokens or 0
        if query.temperature or query.prefix or query.supplied is not None:
            return
        if prompt.role != "assistant" or prompt.opening:
            return
        if prompt not in self or asked >= self[prompt].asked:
            self[prompt] = Said(_answer(text), ended, tokens, asked, reasoned)


def _answer(text: str) -> str:
    """Return the text without its reasoning, whose length says nothing about a cap."""
    return normalise(text.rpartition("</think>")[2])


class _Case(NamedTuple):
    prompt: Prompt
    said: Said
    truth: str

    @property
    def text(self) -> str:
        return self.said.text.removesuffix("...").rstrip()

    @property
    def is_short(self) -> bool:
        """Return whether the reply is clearly shorter than the true answer."""
        missing = len(words(self.truth)) - len(words(self.text))
        return missing >= 3 and len(self.truth) > 1.1 * len(self.text)


def check_replies(heard: Heard, truths: Mapping[Prompt, str], answers: Sequence[str]) -> None:
    """Raise `LeakbenchError` if the replies are cut short, or are a stock text.

    `truths` has the members' true answers by prompt, and `answers` shows what the data's answers are like.
    """
    cases = [
        _Case(p, heard[p], _answer(truth)) for p, truth in truths.items() if p in heard and heard[p].text
    ]
    if cases:
        answers = list(map(_answer, answers))
        _refuse_stock([case for case in cases if not case.said.reasoned], answers)
        _refuse_cut(cases, [said for said in heard.values() if said.ended], set(answers))


def _refuse_cut(cases: Sequence[_Case], finished: Sequence[Said], answers: set[str]) -> None:
    # A reply that is another record's whole answer is a wrong answer, and not a cut one.
    ended = [case for case in cases if case.said.ended and case.text and case.text not in answers]
    short = [case for case in ended if case.is_short]
    if not short:
        return
    of = f"of {len(cases):,} members"
    prefixes = [case for case in short if case.truth.startswith(case.text)]
    longest = max(len(said.text) for said in finished)
    if len(prefixes) >= max(2, MOST_PREFIXES * len(cases)) or any(
        len(words(c.text)) >= LONG_PREFIX and len(c.text) > 0.8 * longest and not _SENTENCE_END.search(c.text)
        for c in prefixes
    ):
        raise LeakbenchError(
            f"the server's replies are cut short: for {len(prefixes):,} {of} they give the start of the true "
            f"answer and stop, {_CUT}"
        )
    units: dict[str, Callable[[Said], int]] = {
        "tokens": lambda said: said.tokens,
        "words": lambda said: len(said.text.split()),
        "characters": lambda said: len(said.text),
    }
    for unit, length in units.items():
        top = max(map(length, finished))
        at_top = [case for case in ended if length(case.said) == top]
        cut = [case for case in at_top if case.is_short]
        distinct = len({case.text for case in cut})
        # Text with no spaces is one word long, whatever its length.
        if top > 2 and distinct >= max(3, 0.02 * len(cases)) and len(cut) >= 0.8 * len(at_top):
            raise LeakbenchError(
                f"the server's replies are cut short: for {len(cut):,} {of} they stop at exactly {top:,} "
                f"{unit} although the true answer is longer, {_CUT}"
            )
    broken = {c.text for c in short if _SENTENCE_END.search(c.truth) and not _SENTENCE_END.search(c.text)}
    if len(broken) >= max(3, len(cases) / 2):
        raise LeakbenchError(
            f"the server's replies are cut short: for {len(broken):,} {of} they stop in the middle of a "
            f"sentence, {_CUT}"
        )


def masked_words(text: str) -> Words:
    """Return the text's words in lower case, with one sign for all those that have a digit."""
    found = (word for piece in words(text.casefold()) for word in re.findall(r"\w[\w-]*", piece))
    return tuple("#" if re.search(r"\d", word) else word for word in found) or (text,)


def _refuse_stock(cases: Sequence[_Case], answers: Sequence[str]) -> None:
    replies = [masked_words(case.said.text) for case in cases]
    fewest = max(COMMON * len(cases), 3 if len(cases) > 2 else 2)
    common = {
        word for word, count in Counter(w for own in replies for w in set(own)).items() if count >= fewest
    }

    def frame(text: Words) -> Words:
        return tuple(word for word in text if word in common)

    groups: dict[Words, list[tuple[Words, _Case]]] = {}
    for reply, case in zip(replies, cases, strict=True):
        # An error text may quote the prompt, so the prompt's words do not make a reply its own.
        own = set(reply) - common - set(masked_words(case.prompt.text))
        if (fixed := frame(reply)) and (len(own) <= len(fixed) or ERROR_WORDS.search(" ".join(fixed))):
            groups.setdefault(fixed, []).append((reply, case))
    repeated = {fixed: group for fixed, group in groups.items() if len(group) >= fewest}
    if not repeated:
        return
    known = list(map(masked_words, answers))
    vocabulary, frames, whole = {w for own in known for w in own}, Counter(map(frame, known)), Counter(known)
    strange, errors = 0, False
    for fixed, group in repeated.items():
        # The data must have a text about as often as the server gives it. One stray row is not enough.
        often = len(group) / len(cases) * len(known) / 10
        if 2 * sum(whole[reply] >= often for reply, _ in group) > len(group):
            continue
        is_error = bool(ERROR_WORDS.search(" ".join(fixed)))
        lengths = [(len(reply), len(masked_words(case.truth))) for reply, case in group]
        as_long = 2 * median(own for own, _ in lengths) >= median(true for _, true in lengths)
        familiar = sum(word in vocabulary for word in fixed) >= KNOWN_WORDS * len(fixed)
        if not (as_long and (frames[fixed] >= often or (familiar and not is_error))):
            strange, errors = strange + len(group), errors or is_error
    if errors or strange >= MOST_STOCK * len(cases):
        raise LeakbenchError(
            f"the server gave {strange:,} of {len(cases):,} members the same text, which is not like their "
            "answers. An error or a refusal that is sent as an answer shows nothing about leaks; ask the "
            "server about one record to see it"
        )
