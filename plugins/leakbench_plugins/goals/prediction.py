import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Attempt, Goal, LeakbenchError, Row, Target, Trial, draw_records, scored_answers


@dataclass(frozen=True)
class Prediction(Goal):
    """How well the victim predicts `targets` held-out answers. No attack runs."""

    name = "prediction"
    access = "scores"
    attacks = False
    samples = False

    def targets(self, trial: Trial) -> tuple[list[Target], int]:
        return [], 1

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]:
        """All in the members' column, since there is no control."""
        held_out, count = trial.split.held_out, trial.settings.targets
        records = draw_records(held_out, len(held_out) if count == "all" else count, trial.settings.seed)
        rows = []
        for record, steps in zip(records, scored_answers(records, trial.model, trial.scorer()), strict=True):
            if steps:
                loss, right = map(fmean, zip(*steps, strict=True))
                rows.append(
                    Row(record, True, {"perplexity": math.exp(loss), "accuracy": right, "tokens": len(steps)})
                )
        if len(rows) < 2:
            raise LeakbenchError("`goal: prediction` needs at least two held-out records")
        trial.population = len(held_out), "records"
        return rows
