import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Attempt, Goal, GoalMetric, LeakbenchError, Row, Targets, Trial
from leakbench.control import draw_records
from leakbench.stats import weighted_mean
from leakbench.utility import scored_answers


def _accuracy(rows: Sequence[Row], _: Sequence[Row]) -> tuple[float, float, float]:
    return weighted_mean([(row.scores["accuracy"], row.scores["tokens"]) for row in rows])


def _perplexity(rows: Sequence[Row], _: Sequence[Row]) -> tuple[float, float, float]:
    value, low, high = weighted_mean([(math.log(r.scores["perplexity"]), r.scores["tokens"]) for r in rows])
    return math.exp(value), math.exp(low), math.exp(high)


@dataclass(frozen=True)
class Prediction(Goal):
    """How well the victim predicts `targets` held-out answers. No attack runs."""

    name = "prediction"
    access = "scores"
    attacks = False
    samples = False
    metrics = (
        GoalMetric(
            "accuracy",
            "The share of held-out answers' tokens that are predicted from the true text before them.",
            "pooled",
            pool=_accuracy,
        ),
        GoalMetric(
            "perplexity",
            "The perplexity of held-out answers, over all their tokens.",
            "pooled",
            most=math.inf,
            pool=_perplexity,
        ),
    )

    def targets(self, trial: Trial) -> Targets:
        return Targets([], 1)

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]:
        """Return a row for each scored record, all in the members' column since there is no control."""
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
        return rows

    def population(self, trial: Trial) -> tuple[int, str]:
        return len(trial.split.held_out), "records"
