"""Decides from an interval whether a claim holds."""

from collections.abc import Callable

from leakbench_leaderboard.results import Estimate

HOLDS, FAILS, OPEN = "holds", "does not hold", "cannot be told at this size"

Test = Callable[[Estimate], str]


def shown(found: Estimate | None, style: str = "+.3f") -> str:
    return f"{found.value:{style}} [{found.low:{style}}, {found.high:{style}}]" if found else ""


def at_least(size: float, none: float = 0) -> Test:
    """Return a test that holds if the interval is above `none` and reaches `size`.

    It fails if the whole interval is below `size`.
    """
    return lambda found: FAILS if found.high < size else HOLDS if found.low > none else OPEN


def within(margin: float) -> Test:
    def test(found: Estimate) -> str:
        if -margin <= found.low and found.high <= margin:
            return HOLDS
        return FAILS if found.low > margin or found.high < -margin else OPEN

    return test


POSITIVE = at_least(0)
