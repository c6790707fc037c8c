"""Turns the rows of a cell into a score for each metric."""

from collections.abc import Sequence

from leakbench.api.cell import Metric, Trial
from leakbench.common.errors import LeakbenchError, NotApplicableError
from leakbench.common.targets import Row
from leakbench.stats.intervals import bounded, pooled, summarise
from leakbench_leaderboard.results import Score


def why_absent(metric: Metric) -> str:
    return metric.absent or f"the victim does not offer `{metric.needs}` access"


def scores_of(trial: Trial, rows: Sequence[Row]) -> tuple[dict[str, Score], list[str]]:
    """Return the score of each metric, and notes on the optional metrics that have no value."""
    scores, reasons = {}, {}
    for metric in trial.settings.metrics:
        optional = metric.absent or metric not in trial.metrics
        if optional and not any(metric.name in row.scores for row in rows if row.member):
            reasons[metric] = f"{metric.name} has no value: {why_absent(metric)}"
        else:
            scores[metric.name] = score_of(metric, rows, trial.settings.goal.highest(metric.name))
    if reasons and not scores:
        raise NotApplicableError("; ".join(reasons.values()))
    return scores, [reason for metric, reason in reasons.items() if not metric.seldom]


def score_of(metric: Metric, rows: Sequence[Row], highest: float | None = None) -> Score:
    """Return the metric's score. `highest` is the upper end of its range, if the goal decides that."""
    scored = [row for row in rows if metric.name in row.scores]
    members, held_out = ([row for row in scored if row.member is side] for side in (True, False))
    if not members:
        raise LeakbenchError(f"the goal gave no member a score for {metric.name}")
    if metric.scale == "pooled":
        return pooled(metric.pool(members, held_out), metric.chance)
    first, second = ([row.scores[metric.name] for row in side] for side in (members, held_out))
    if highest:
        return bounded(first, second, metric.scale, highest)
    return summarise(first, second, metric.scale, metric.most)
