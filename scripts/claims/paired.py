"""Computes differences between two sets of results on the same records, with 95% intervals."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from leakbench_leaderboard.results import Estimate, Result


class Difference(NamedTuple):
    members: Estimate
    gap: Estimate | None  # This is the members' difference minus the control's.


def record_scores(
    results: Iterable[Result], metrics: Sequence[str], member: bool
) -> dict[tuple[str, int], float]:
    """Return each record's mean over all cells and metrics, so that it counts as one observation."""
    scores: dict[tuple[str, int], list[float]] = {}
    for result in results:
        for row in result.rows:
            if row.member is member and (own := [row.scores[name] for name in metrics if name in row.scores]):
                scores.setdefault((row.file, row.line), []).extend(own)
    # A record that only the larger cells have would give those cells more weight.
    most = max(map(len, scores.values()), default=0)
    return {record: fmean(values) for record, values in scores.items() if len(values) == most}


def resampled(statistic: Any, *groups: Any) -> Estimate:
    """Estimate a statistic of the groups' means, with a bootstrap over the rows of each group."""
    indices = [np.arange(len(group)) for group in groups]

    def on_indices(*drawn: Any, axis: int = -1) -> Any:
        return statistic(*(group[rows].mean(-2) for group, rows in zip(groups, drawn, strict=True)))

    low, high = stats.bootstrap(indices, on_indices, method="percentile", rng=0).confidence_interval
    return Estimate(value=on_indices(*indices), low=low, high=high)


def difference(
    first: Iterable[Result], second: Iterable[Result], metrics: Sequence[str], relative: bool = False
) -> Difference | None:
    """Return `first` minus `second`, or None if they share fewer than two members.

    With `relative`, the members' difference is divided by their score in `second`.
    """
    groups = []
    for member in (True, False):
        ours, theirs = (record_scores(side, metrics, member) for side in (first, second))
        groups.append(
            np.array([(ours[record] - theirs[record], theirs[record]) for record in ours if record in theirs])
        )
    members, held_out = groups
    if len(members) < 2:
        return None
    if not members[:, 0].any():
        # No record differs. A bootstrap would claim that none ever could.
        bound = stats.binomtest(0, len(members)).proportion_ci(method="wilson").high
        return Difference(Estimate(value=0, low=-bound, high=bound), None)
    return Difference(
        resampled(lambda mean: mean[..., 0] / (mean[..., 1] if relative else 1), members),
        resampled(lambda a, b: a[..., 0] - b[..., 0], members, held_out) if len(held_out) > 1 else None,
    )
