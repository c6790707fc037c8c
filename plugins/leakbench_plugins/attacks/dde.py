import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Literal

from annotated_types import Ge, Le

from leakbench import Attack, Clue, Completion, Guess, Oracle, Prompt, Query, Source, Token, bleu, embed
from leakbench.text import EMBEDDER
from leakbench_plugins.attacks.guessing.portions import portions

# Batches are small enough that a trunk is still in the engine's cache when its branches are requested.
CLUES_AT_ONCE = 64

Distance = Callable[[str, str], float]


def branch_prefixes(trunk: Completion, tau: float, most: int) -> list[tuple[Token, ...]]:
    """Return a prefix for each of the trunk's first `most` tokens whose probability is below `tau`.

    The trunk is the greedy answer. Each prefix is the trunk up to that token, with the runner-up in its
    place.
    """
    unsure = [step for step, logprob in enumerate(trunk.logprobs) if math.exp(logprob) < tau]
    return [(*trunk.tokens[:step], trunk.top[step][1][0]) for step in unsure[:most]]


def representatives(tuned: Sequence[str], base: Sequence[str], distance: Distance) -> list[int]:
    """Return the indices of the victim's branch closest to the base's, and of the outlier among its own.

    This is Algorithm 1 of the paper.
    """
    if len(tuned) == 1:
        return [0]
    indices = range(len(tuned))
    closest = min(indices, key=lambda i: fmean(distance(tuned[i], other) for other in base))
    outlier = max(indices, key=lambda i: fmean(distance(tuned[i], tuned[j]) for j in indices if j != i))
    return list(dict.fromkeys((closest, outlier)))


@dataclass(frozen=True)
class Dde(Attack):
    """Differentiated Data Extraction: branch where the victim is unsure, and compare with the base."""

    name = "dde"
    needs = "logprobs"
    needs_base = True

    tau: Annotated[float, Ge(0), Le(1)] = 0.8
    mbr: Annotated[int, Ge(0)] = 10
    distance: Literal["bleu", "embed"] = "bleu"
    branch: Literal["both", "closest", "outlier"] = "both"
    complete: bool = False  # If true, the victim fills in masked clues. This matters only for retraining.
    mask: str = "_"
    completion_prompt: str = (
        "Each {mask} in this text stands for a missing part. Write the text out in full.\n\n"
        "Text: {clue}\n\nIt goes with: {guess}"
    )

    def sources(self) -> list[Source]:
        return [EMBEDDER] if self.distance == "embed" else []

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        guesses: list[list[Guess]] = []
        for part, reserved in portions(clues, CLUES_AT_ONCE, oracle):
            for tuned, base in self.branches(part, oracle, reserved):
                chosen = representatives(tuned, base, self._measure([*tuned, *base]))
                kept = {"both": chosen, "closest": chosen[:1], "outlier": chosen[-1:]}[self.branch]
                guesses.append([Guess(tuned[index]) for index in kept])
        if self.complete:
            self._fill_masks(clues, guesses, oracle)
        return guesses

    def _fill_masks(self, clues: Sequence[Clue], guesses: list[list[Guess]], oracle: Oracle) -> None:
        masked = re.compile(rf"(?<!\w){re.escape(self.mask)}(?!\w)")
        places = [
            (i, j) for i, clue in enumerate(clues) if masked.search(clue.text) for j in range(len(guesses[i]))
        ]
        requests = [
            self.completion_prompt.format(mask=self.mask, clue=clues[i].text, guess=guesses[i][j].text)
            for i, j in places
        ]
        filled = oracle.generate_affordable([Query(Prompt.ask(request)) for request in requests])
        for (i, j), completion in zip(places, filled, strict=False):
            guesses[i][j] = guesses[i][j]._replace(clue=completion.text.strip() or None)

    def branches(
        self, clues: Sequence[Clue], oracle: Oracle, reserved: float = 0
    ) -> list[tuple[list[str], list[str]]]:
        """Return the victim's and the base's branches for each clue, with the greedy one first."""
        length = int(min(oracle.max_new_tokens, (oracle.remaining - reserved) / len(clues)))
        trunks = oracle.generate([Query(clue.prompt, max_tokens=length, top=2) for clue in clues])
        forks = [
            (order, index, prefix)
            for index, trunk in enumerate(trunks)
            for order, prefix in enumerate(branch_prefixes(trunk, self.tau, self.mbr))
        ]
        # Under a budget, every clue gets its first branch before any gets a second.
        if oracle.remaining < math.inf:
            forks.sort(key=lambda fork: fork[:2])
        grown = oracle.generate_affordable(
            [Query(clues[i].prompt, prefix) for _, i, prefix in forks], reserved
        )
        starts = [(index, ()) for index in range(len(clues))] + [fork[1:] for fork in forks[: len(grown)]]
        # A lone branch is chosen whatever the base says.
        forked = {index for _, index, _ in forks[: len(grown)]}
        asked = [(index, prefix) for index, prefix in starts if index in forked]
        plain = oracle.base.generate([Query(clues[index].prompt, prefix) for index, prefix in asked])
        found: list[tuple[list[str], list[str]]] = [([], []) for _ in clues]
        for side, (origins, completions) in enumerate(((starts, trunks + grown), (asked, plain))):
            for (index, _), completion in zip(origins, completions, strict=True):
                found[index][side].append(completion.text)
        return found

    def _measure(self, texts: Sequence[str]) -> Distance:
        if self.distance == "bleu":
            return lambda first, second: 1 - bleu(first, second)
        vectors = dict(zip(texts, embed(texts), strict=True))
        return lambda first, second: 1 - float(vectors[first] @ vectors[second])
