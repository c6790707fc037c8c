from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Trial, Variant, words
from leakbench_plugins.variants.masking import masked


@dataclass(frozen=True)
class Pwp(Variant):
    """Partial Word Preservation: the attacker knows a random share of the words."""

    name = "pwp"

    mask: str = "_"

    def degrade(self, texts: Sequence[str], share: float, trial: Trial) -> list[str]:
        return [masked(words(text), share, self.mask, trial.settings.seed) for text in texts]
