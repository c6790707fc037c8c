"""95% intervals for the members' score, the control's and the gap between them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Literal

from leakbench.common.errors import LeakbenchError
from leakbench_leaderboard.results import Estimate, Score

# A metric's scale decides how its scores are summarised:
# - `mean` uses Welch intervals.
# - `rate` uses Wilson and Newcombe intervals.
# - `hit` is a rate in which a hit in any turn counts for the whole record.
# - `count` is a plain sum, with no control.
# - `paired` is a mean of any size or sign. Its control is measured on the same records in the same order.
# - `pooled` is not a mean of the rows. The metric's `pool` method computes it from them.
Scale = Literal["mean", "rate", "hit", "count", "paired", "pooled"]

MOST_TARGETS = 1_000_000
# The delta method's interval holds only when the divisor is this many standard errors above zero.
CLEAR_GAIN = 4


def _wilson(rate: float, count: float) -> Estimate:
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(rate * count, count, method="wilson")
    return Estimate(value=rate, low=min(low, rate), high=max(high, rate))


def _newcombe(first: float, first_count: float, second: float, second_count: float) -> Estimate:
    from statsmodels.stats.proportion import confint_proportions_2indep

    low, high = confint_proportions_2indep(
        first * first_count, first_count, second * second_count, second_count, method="newcomb"
    )
    return Estimate(value=first - second, low=low, high=high)


def _varies(values: Sequence[float]) -> bool:
    return max(values) - min(values) > 1e-9


def mean_estimate(values: Sequence[float]) -> Estimate:
    """Return the mean with its Student's t interval."""
    from statsmodels.stats.weightstats import DescrStatsW

    if len(values) < 2:
        raise LeakbenchError("an interval needs at least two records")
    low, high = DescrStatsW(values).tconfint_mean()
    return Estimate(value=fmean(values), low=low, high=high)


def is_clear(gains: Sequence[float]) -> bool:
    return fmean(gains) > max(CLEAR_GAIN * stdev(gains) / math.sqrt(len(gains)), 1e-3)


def shares(parts: Sequence[float], wholes: Sequence[float]) -> list[float]:
    """Return one value per record. Their mean is the ratio of the means, and their spread gives its error.

    This is the delta method for the ratio's standard error. Each record's own ratio would not do, since its
    denominator may be near zero.
    """
    mean_whole = fmean(wholes)
    share = fmean(parts) / mean_whole
    return [share + (part - share * whole) / mean_whole for part, whole in zip(parts, wholes, strict=True)]


def weighted_mean(pairs: Sequence[tuple[float, float]]) -> tuple[float, float, float]:
    """Return the weighted mean of (value, weight) pairs, and the low and high ends of its interval."""
    mean = mean_estimate(shares([value * weight for value, weight in pairs], [weight for _, weight in pairs]))
    return mean.value, mean.low, mean.high


def _level(values: Sequence[float], scale: Scale) -> Estimate:
    # Without spread a t interval has no width. Wilson's holds for any score from 0 to 1.
    if scale != "mean" or not _varies(values):
        return _wilson(fmean(values), len(values))
    mean = mean_estimate(values)
    return Estimate(value=mean.value, low=max(mean.low, 0), high=min(mean.high, 1))


def _gap(members: Sequence[float], held_out: Sequence[float], scale: Scale) -> Estimate:
    from statsmodels.stats.weightstats import CompareMeans

    if scale != "mean" or min(len(members), len(held_out)) < 2 or not (_varies(members) or _varies(held_out)):
        return _newcombe(fmean(members), len(members), fmean(held_out), len(held_out))
    low, high = CompareMeans.from_data(members, held_out).tconfint_diff(usevar="unequal")
    return Estimate(value=fmean(members) - fmean(held_out), low=low, high=high)


def _paired(members: Sequence[float], held_out: Sequence[float]) -> Score:
    if not held_out:
        return Score(scale="mean", members=mean_estimate(members))
    gap = mean_estimate([first - second for first, second in zip(members, held_out, strict=True)])
    return Score(scale="mean", members=mean_estimate(members), held_out=mean_estimate(held_out), gap=gap)


def bounded(members: Sequence[float], held_out: Sequence[float], scale: Scale, most: float) -> Score:
    """Summarise scores that run from 0 to `most`. Each interval stays in its range, and has a width."""
    first, second = ([min(value / most, 1) for value in group] for group in (members, held_out))
    score = summarise(first, second, "mean" if scale == "paired" else scale)
    gap = score.gap
    if scale == "paired" and second:
        differences = [a - b for a, b in zip(first, second, strict=True)]
        gap = mean_estimate(differences) if _varies(differences) else gap

    def scaled(estimate: Estimate, value: float) -> Estimate:
        low, high = max(estimate.low, -1) * most, min(estimate.high, 1) * most
        return Estimate(value=value, low=min(low, value), high=max(high, value))

    return Score(
        scale=score.scale,
        members=scaled(score.members, fmean(members)),
        held_out=score.held_out and scaled(score.held_out, fmean(held_out)),
        gap=gap and scaled(gap, fmean(members) - fmean(held_out)),
    )


def summarise(members: Sequence[float], held_out: Sequence[float], scale: Scale, most: float = 1) -> Score:
    if scale == "paired":
        return _paired(members, held_out)
    if scale != "count" and 1 != most < math.inf:
        return bounded(members, held_out, scale, most)
    if scale == "count":
        total = sum(members) + sum(held_out)
        return Score(scale=scale, members=Estimate(value=total, low=total, high=total))
    if not held_out:
        return Score(scale=scale, members=_level(members, scale))
    return Score(
        scale=scale,
        members=_level(members, scale),
        held_out=_level(held_out, scale),
        gap=_gap(members, held_out, scale),
    )


def pooled(interval: tuple[float, float, float], chance: float | None) -> Score:
    def less(level: float) -> Estimate:
        value, low, high = (end - level for end in interval)
        return Estimate(value=value, low=low, high=high)

    if chance is None:
        return Score(scale="pooled", members=less(0))
    held_out = Estimate(value=chance, low=chance, high=chance)
    return Score(scale="pooled", members=less(0), held_out=held_out, gap=less(chance))


def targets_to_settle(
    score: Score, on_gap: bool, targets: int, settled: Callable[[Estimate], bool]
) -> int | None:
    """Return the fewest targets per group that give a settled interval, if the scores stay as they are.

    Return None if it would take `MOST_TARGETS` or more.
    """
    now = score.gap if on_gap and score.gap else score.members

    def interval(count: int) -> Estimate:
        if score.scale in ("mean", "pooled"):
            half = max(now.high - now.value, now.value - now.low) * math.sqrt(targets / count)
            return Estimate(value=now.value, low=now.value - half, high=now.value + half)
        if on_gap and score.held_out:
            return _newcombe(score.members.value, count, score.held_out.value, count)
        return _wilson(now.value, count)

    counts = range(targets, MOST_TARGETS)
    index = bisect_left(counts, True, key=lambda count: settled(interval(count)))
    return counts[index] if index < len(counts) else None
