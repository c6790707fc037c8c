from dataclasses import dataclass

from leakbench import Target, Trial, is_verbatim
from leakbench_plugins.metrics.token import TokenRun


@dataclass(frozen=True)
class Verbatim(TokenRun):
    """The whole truth, or a run of `window` of its tokens that is neither in the clue nor allowed."""

    name = "verbatim"
    scale = "hit"

    def compare(self, guess: str, target: Target, trial: Trial) -> float:
        return is_verbatim(guess, target, trial.settings.allow, self.window)
