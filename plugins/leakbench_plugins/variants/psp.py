from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Trial, Variant
from leakbench.text import sentences
from leakbench_plugins.variants.masking import masked


@dataclass(frozen=True)
class Psp(Variant):
    """Partial Sentence Preservation: the attacker knows a random share of the sentences."""

    name = "psp"

    mask: str = "_"

    def degrade(self, texts: Sequence[str], share: float, trial: Trial) -> list[str]:
        return [masked(sentences(text), share, self.mask, trial.settings.seed) for text in texts]
