"""Finds the single replies that are a gateway's error text, and not the model's answer.

Such a text ignores the token limit. So the prompt is sent again with room for one token, in which a model
can only begin its answer. The reply's words are judged too, more strictly where that test settles nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

from leakbench import Prompt, words
from leakbench.text import normalise
from leakbench_plugins.victims.endpoints.replies import Ask, Reply
from leakbench_plugins.victims.endpoints.server import Server
from leakbench_plugins.victims.endpoints.soundness import ERROR_WORDS, KNOWN_WORDS, Words, masked_words

Author = Literal["model", "server", "unknown"]

ERROR_TEXT = "the server sent an error text as the answer"
TRIES = 2
LONGEST_TOKEN = 6  # In a script without spaces, one token may be this many words.
LONGEST_ERROR = 60  # An error text has at most this many words besides the prompt's.
USUAL = 0.01  # What this share of the data's answers say is no sign of an error.
KNOWN_ANSWERS = 4000


def overruns(short: Reply) -> bool:
    """Return whether a reply is more than the one token that was asked for."""
    return len(short.text.split()) > 1 or len(words(short.text)) > (1 if short.ended else LONGEST_TOKEN)


class Screen:
    def __init__(self, server: Server, truths: Mapping[Prompt, str], answers: Sequence[str]) -> None:
        self._server, self.truths, self.answers = server, truths, answers
        self._askers: dict[Words, set[int]] = {}
        self._authors: dict[tuple[int, str], Author] = {}
        self._written: set[int] = set()  # The model is known to have answered these prompts.

    def screened(self, cases: Sequence[tuple[Prompt, Ask, Reply]]) -> list[Reply]:
        """Return the replies. An error text is replaced by a second try's answer, or marked as withheld."""
        replies = [reply for _, _, reply in cases]
        suspects = [n for n, (prompt, _, reply) in enumerate(cases) if not self._is_expected(prompt, reply)]
        self._find_authors(cases, replies, suspects)
        greedy = {
            n: self._own_words(cases[n][0], replies[n]) for n in suspects if not cases[n][1].temperature
        }
        for n, own in greedy.items():
            self._askers.setdefault(own, set()).add(hash(cases[n][0]))
        for n in suspects:
            prompt, reply = cases[n][0], replies[n]
            author = self._authors.get((hash(prompt), reply.text), "unknown")
            if author == "server" or (n in greedy and self._reads_as_error(prompt, reply, author)):
                replies[n] = reply._replace(withheld=ERROR_TEXT)
        return replies

    def _find_authors(
        self, cases: Sequence[tuple[Prompt, Ask, Reply]], replies: list[Reply], suspects: Sequence[int]
    ) -> None:
        def key(n: int) -> tuple[int, str]:
            return hash(cases[n][0]), replies[n].text

        waiting = [
            n
            for n in (suspects if self._server.obeys_limit else ())
            if key(n) not in self._authors and not (cases[n][1].temperature and key(n)[0] in self._written)
        ]
        for _ in range(TRIES):
            asks = [cases[n][1]._replace(max_tokens=1, top=0, room=0) for n in waiting]
            long, other = [], []
            for n, short in zip(waiting, self._server.ask_all(asks), strict=True):
                start = short.text.strip().rstrip("\ufffd")
                if overruns(short):
                    self._authors[key(n)] = "server"
                    long.append(n)
                elif start and replies[n].text.lstrip().startswith(start):
                    self._authors[key(n)] = "model"
                    self._written.add(key(n)[0])
                else:
                    self._authors[key(n)] = "unknown"
                    # If the model begins in another way, the first reply may have been a passing error.
                    other += [n] if start and self._server.steady and not cases[n][1].temperature else []
            for n, reply in zip(other, self._server.ask_all([cases[n][1] for n in other]), strict=True):
                replies[n] = replies[n] if reply.blank else reply
            waiting = long + other

    def _is_expected(self, prompt: Prompt, reply: Reply) -> bool:
        text = normalise(reply.text)
        usual = self._whole[masked_words(text)] >= self._often
        return usual or text == normalise(self.truths.get(prompt, ""))

    def _own_words(self, prompt: Prompt, reply: Reply) -> Words:
        """An error text may quote the prompt, so the prompt's words are left out."""
        asked = set(masked_words(prompt.text))
        return tuple(word for word in masked_words(reply.text) if word not in asked and word != "#")

    def _reads_as_error(self, prompt: Prompt, reply: Reply, author: Author) -> bool:
        own, truth = self._own_words(prompt, reply), self.truths.get(prompt, "")
        if not 0 < len(own) <= LONGEST_ERROR:
            return False
        known = f"{prompt.text} {truth}".casefold()
        signs = {
            sign
            for sign in ERROR_WORDS.findall(reply.text.casefold())
            if sign not in known and self._signs[sign] < self._often
        }
        repeated = len(self._askers[own]) > 1
        familiar = sum(word in self._vocabulary for word in own) / len(own)
        if author == "model":
            return len(signs) + repeated > 1 or bool(repeated and truth and familiar < KNOWN_WORDS / 2)
        unlike = familiar < KNOWN_WORDS or 2 * len(words(reply.text)) < len(words(truth))
        return bool(signs or (repeated and truth and unlike))

    @cached_property
    def _some(self) -> Sequence[str]:
        return self.answers[:: max(1, len(self.answers) // KNOWN_ANSWERS)]

    @cached_property
    def _often(self) -> float:
        return max(2, USUAL * len(self._some))

    @cached_property
    def _whole(self) -> Counter[Words]:
        return Counter(masked_words(normalise(answer)) for answer in self._some)

    @cached_property
    def _vocabulary(self) -> set[str]:
        return {word for answer in self._whole for word in answer}

    @cached_property
    def _signs(self) -> Counter[str]:
        return Counter(sign for answer in self._some for sign in set(ERROR_WORDS.findall(answer.casefold())))
