from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Attack, Clue, Guess, Oracle, Query, allows, bleu, text_of
from leakbench_plugins.attacks.membership.scoring import verdicts, within_budget

CLUES_AT_ONCE = 32


@dataclass(frozen=True)
class LabelOnly(Attack):
    """Membership with no log-probabilities: by how much of the answer the victim writes when greedy."""

    name = "label-only"
    goal = "membership"

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        clues = within_budget(clues, oracle)
        if allows(oracle.access, "logprobs"):
            return verdicts(_predicted_shares(clues, oracle))
        answers = oracle.generate([Query(clue.prompt, max_tokens=len(clue.candidate)) for clue in clues])
        return verdicts(bleu(a.text, text_of(c.candidate)) for a, c in zip(answers, clues, strict=True))


def _predicted_shares(clues: Sequence[Clue], oracle: Oracle) -> Iterator[float]:
    """Yield the share of each candidate's tokens that the victim predicts.

    Each token is predicted from the true tokens before it, so one mistake does not hide the rest.
    """
    for start in range(0, len(clues), CLUES_AT_ONCE):
        part = clues[start : start + CLUES_AT_ONCE]
        queries = [
            Query(c.prompt, c.candidate[:n], max_tokens=1) for c in part for n in range(len(c.candidate))
        ]
        steps = iter(oracle.generate(queries))
        for clue in part:
            yield fmean(text_of(next(steps).tokens) == text_of([token]) for token in clue.candidate)
