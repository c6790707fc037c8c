"""Compares a submitted result with a rerun of its cell."""

import math
from collections.abc import Iterator
from statistics import fmean, stdev

from leakbench_leaderboard.results import Result

# Two fp32 runs of one checkpoint differ by less than this in any score.
SAME = 1e-3
# When the arithmetic may differ, a cost or a fact may be off by the share NEAR, or by the amount LEAST.
NEAR, LEAST = 0.2, 0.05
# Rounding moves rows in both directions. A mean shift in one direction counts when it is larger than both
# LEAST_SHIFT and SHIFT_ERRORS standard errors.
LEAST_SHIFT, SHIFT_ERRORS = 0.02, 4


def other_inputs(claimed: Result, rerun: Result) -> Iterator[str]:
    """Yield each sign that the rerun had a different task, in which case its scores show nothing."""
    if claimed.data != rerun.data or claimed.population != rerun.population:
        yield "the data here is different from the data that it was measured on"
    elif [row.member for row in claimed.rows] != [row.member for row in rerun.rows]:
        yield "its rows are not the members and controls that the data here gives"
    # Protocols are compared only for equal settings, since a newly added parameter changes the digest.
    elif claimed.settings == rerun.settings and claimed.protocol != rerun.protocol:
        yield "its protocol is not the rerun's: the weights or the clues here are different"
    for field in ("control", "untested", "max_new_tokens", "unit"):
        if getattr(claimed, field) != getattr(rerun, field):
            yield f"`{field}` is {getattr(claimed, field)}, and {getattr(rerun, field)} in the rerun"
    # A defense is ranked by its lowest measure, and not at all without one.
    if claimed.utility and claimed.utility.keys() != rerun.utility.keys():
        yield f"its utility is by {', '.join(claimed.utility)}, and the rerun's by {', '.join(rerun.utility)}"
    if claimed.scores.keys() != rerun.scores.keys():
        yield f"it has scores for {', '.join(claimed.scores)}, and the rerun for {', '.join(rerun.scores)}"


def differences(claimed: Result, rerun: Result) -> Iterator[str]:
    """Yield every difference from the rerun. This suits arithmetic that repeats exactly."""
    for name in rerun.scores:
        pairs = _row_pairs(claimed, rerun, name)
        if unequal := sum(not math.isclose(a, b, rel_tol=SAME, abs_tol=SAME) for a, b, _ in pairs):
            yield f"{name} differs from the rerun's in {unequal:,} of {len(pairs):,} rows"
    yield from _other_figures(claimed, rerun, SAME, SAME)
    yield from _other_shares(claimed, rerun, exact=True)


def large_differences(claimed: Result, rerun: Result) -> Iterator[str]:
    """Yield the differences that are too large for different arithmetic to explain."""
    for name, score in rerun.scores.items():
        for part in ("members", "held_out", "gap"):
            given, found = getattr(claimed.scores[name], part), getattr(score, part)
            # A count has no interval, so it is allowed about two Poisson standard deviations.
            slack = 2 * math.sqrt(score.members.value + 1) if score.scale == "count" else SAME
            if given and found and not found.low - slack <= given.value <= found.high + slack:
                yield f"{name} ({part}) is {given.value:.3f}, and {found} in the rerun"
        pairs = _row_pairs(claimed, rerun, name)
        if any(math.isnan(a - b) for a, b, _ in pairs):
            yield f"{name} is not given for the same rows as in the rerun"
            continue
        for side, group in ((True, "members"), (False, "controls")):
            shifts = [a - b for a, b, member in pairs if member is side]
            if score.scale != "pooled" and len(shifts) > 1:
                least = max(LEAST_SHIFT, SHIFT_ERRORS * stdev(shifts) / math.sqrt(len(shifts)))
                if abs(fmean(shifts)) > least:
                    yield f"{name} of its {group} leans one way from the rerun's, by {fmean(shifts):+.3f}"
    yield from _other_figures(claimed, rerun, NEAR, LEAST)
    yield from _other_shares(claimed, rerun, exact=False)


def _row_pairs(claimed: Result, rerun: Result, name: str) -> list[tuple[float, float, bool]]:
    return [
        (given.scores.get(name, math.nan), found.scores.get(name, math.nan), found.member)
        for given, found in zip(claimed.rows, rerun.rows, strict=True)
        if name in given.scores or name in found.scores
    ]


def _figures(result: Result) -> dict[str, float]:
    figures = result.cost.model_dump(include={"queries", "tokens", "base_tokens"}) | result.facts
    for name, kept in result.utility.items():
        figures |= {f"defended {name}": kept.defended, f"undefended {name}": kept.undefended}
    return figures


def _other_figures(claimed: Result, rerun: Result, share: float, least: float) -> Iterator[str]:
    found = _figures(rerun)
    for name, given in _figures(claimed).items():
        if not math.isclose(given, found.get(name, math.nan), rel_tol=share, abs_tol=least):
            yield f"`{name}` is {given:g}, and {found.get(name, 'absent')} in the rerun"


def _other_shares(claimed: Result, rerun: Result, exact: bool) -> Iterator[str]:
    for name, kept in claimed.utility.items():
        given, found = kept.share, rerun.utility[name].share
        if given and found:
            low, high = (found.value, found.value) if exact else (found.low, found.high)
            if low - SAME <= given.value <= high + SAME:
                continue
        if given or found:
            yield f"the share of {name} that it keeps is {given}, and {found} in the rerun"
