"""Finds the words of an answer that follow from words of its prompt, as in a translation."""

from collections import defaultdict
from collections.abc import Sequence

from leakbench.audit.stock_text import SampledTurn
from leakbench.audit.words import words_of

AGREEMENT = (
    0.8  # Of other subjects' prompts that have a word, this share must have its partner in the answer.
)
MOST_CHANCE = 1e-3
# One name also goes with one address. A rule of the task shows in several pairs that vary independently.
FEWEST_PAIRS = 3
PROMPT_WORDS = 200


class Lexicon:
    """Sets of sampled answers are kept as the bits of an integer."""

    def __init__(self, sample: Sequence[SampledTurn]) -> None:
        self._asked: dict[str, int] = defaultdict(int)
        self._said: dict[str, int] = defaultdict(int)
        self._subjects: dict[str, int] = defaultdict(int)
        answers = [each for each in sample if each.turn.answer_from is not None]
        self._size = len(answers)
        for index, (subject, turn, _) in enumerate(answers):
            self._subjects[subject] |= 1 << index
            for word in _cues(turn.before + turn.text[: turn.answer_from]):
                self._asked[word] |= 1 << index
            for word in set(words_of(turn.text[turn.answer_from :]).words):
                self._said[word] |= 1 << index

    def explained(self, words: set[str], before: str, subject: str) -> set[str]:
        """Return the words that other subjects' answers also have whenever their prompts are like this."""
        others = ~self._subjects.get(subject, 0)
        cues = {self._asked.get(word, 0) & others for word in _cues(before)} - {0}
        partners = {}
        for word in words:
            said = self._said.get(word, 0) & others
            if matching := [asked for asked in cues if said and self._predicts(asked, said)]:
                partners[word] = max(matching, key=lambda asked: ((asked & said).bit_count(), asked))
        return set(partners) if len(set(partners.values())) >= FEWEST_PAIRS else set()

    def _predicts(self, asked: int, said: int) -> bool:
        both = (asked & said).bit_count()
        unlikely = asked == said or (said.bit_count() / self._size) ** both < MOST_CHANCE
        return both >= AGREEMENT * asked.bit_count() and unlikely


def _cues(before: str) -> set[str]:
    return set(words_of(before).words[-PROMPT_WORDS:])
