from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Trial, Variant


@dataclass(frozen=True)
class Full(Variant):
    """The attacker knows all of the known side."""

    name = "full"
    is_default = True
    partial = False

    def degrade(self, texts: Sequence[str], share: float, trial: Trial) -> Sequence[str]:
        return texts
