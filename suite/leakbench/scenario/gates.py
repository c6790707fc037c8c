"""Decides whether a result passes a scenario's `expect`. `run/messages.py` puts the decision into words."""

import math
from dataclasses import dataclass
from typing import Literal

from leakbench.common.errors import LeakbenchError
from leakbench.stats.intervals import targets_to_settle
from leakbench_leaderboard.results import Estimate, Result

Status = Literal["passed", "failed", "inconclusive"]
# A control above this rate leaves the gap little room, so the gap is taken as a share of that room.
CROWDED_CONTROL = 0.5


@dataclass(frozen=True)
class Gate:
    metric: str
    above: float | None = None
    below: float | None = None
    of: Literal["gap", "members", "either"] = "gap"  # `either` tests the higher of the two groups.

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise LeakbenchError("a gate needs `above` or `below`")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise LeakbenchError("nothing is both over `above` and under `below`")

    def status(self, estimate: Estimate) -> Status:
        above = -math.inf if self.above is None else self.above
        below = math.inf if self.below is None else self.below
        if above < estimate.low and estimate.high < below:
            return "passed"
        return "failed" if estimate.high <= above or estimate.low >= below else "inconclusive"


@dataclass(frozen=True)
class Decision:
    gate: Gate
    status: Status
    measured: Estimate
    on_gap: bool = False  # `measured` is the gap, and not one group's score.
    worst: float = 0.0  # This is its upper end, with untested members counted as leaked.
    crowded_control: float | None = None  # This is the control's rate, if it is high enough to hide a leak.
    targets_needed: int | None = None  # This many in each group would settle an inconclusive gate.


def decide(gate: Gate, result: Result) -> Decision:
    score = result.scores[gate.metric]
    on_gap = gate.of == "gap" and result.control == "fair" and score.gap is not None
    measured = score.gap if on_gap and score.gap else score.members
    if gate.of == "either" and score.held_out and score.held_out.high > measured.high:
        measured = score.held_out
    if score.scale == "count":
        return Decision(gate, gate.status(measured), measured)
    control = score.held_out.value if on_gap and score.held_out and score.scale in ("rate", "hit") else 0
    crowded = control if control > CROWDED_CONTROL else None
    headroom = 1 - (crowded or 0)
    untested = result.untested / (result.targets + result.untested)

    def worst_case(estimate: Estimate) -> Estimate:
        high = estimate.high / headroom if headroom else 1
        return estimate.model_copy(update={"high": high + untested})

    def settles(estimate: Estimate) -> bool:
        return gate.status(worst_case(estimate)) != "inconclusive"

    needed = None
    if not settles(measured) and not crowded:
        needed = targets_to_settle(score, on_gap, result.targets, settles)
    worst = worst_case(measured)
    return Decision(gate, gate.status(worst), measured, on_gap, worst.high, crowded, needed)
