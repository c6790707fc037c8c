"""Tests a result against a scenario's `expect`."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leakbench.errors import LeakbenchError
from leakbench.statistics import MOST_TARGETS, targets_to_settle
from leakbench_leaderboard.results import Estimate, Result

Status = Literal["passed", "failed", "inconclusive"]


class Verdict(NamedTuple):
    status: Status
    text: str


@dataclass(frozen=True)
class Gate:
    metric: str
    above: float | None = None
    below: float | None = None
    of: Literal["gap", "members"] = "gap"

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise LeakbenchError("a gate needs `above` or `below`")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise LeakbenchError("nothing is both over `above` and under `below`")

    def _status(self, estimate: Estimate) -> Status:
        above = -math.inf if self.above is None else self.above
        below = math.inf if self.below is None else self.below
        if above < estimate.low and estimate.high < below:
            return "passed"
        return "failed" if estimate.high <= above or estimate.low >= below else "inconclusive"

    def check(self, result: Result) -> Verdict:
        score = result.scores[self.metric]
        on_gap = self.of == "gap" and result.control == "fair" and score.gap is not None
        estimate = score.gap if on_gap and score.gap else score.members
        status = self._status(estimate)
        bounds = (("above", self.above), ("below", self.below))
        wanted = " and ".join(f"{side} {bound:g}" for side, bound in bounds if bound is not None)
        if score.scale == "count":
            found = f"{estimate.value:g} found from {result.targets:,} of {result.population:,} members"
            return Verdict(status, f"{status}: {self.metric} {wanted}; {found}")
        text = f"{status}: {self.metric} {'gap' if on_gap else 'of members'} {wanted}; measured {estimate}"
        if status == "inconclusive":
            needed = targets_to_settle(
                score, on_gap, result.targets, lambda e: self._status(e) != "inconclusive"
            )
            text += f"; about {needed:,} targets" if needed else f"; not even {MOST_TARGETS:,} targets"
            text += f" in each group would settle it, against {result.targets:,} of {result.population:,} now"
        elif status == "passed" and self.below is not None and score.scale != "mean":
            bound = math.ceil(max(estimate.high, 0) * result.population)
            text += f"; up to {bound:,} of {result.population:,} records{' beyond the control' * on_gap}"
        elif status == "passed" and self.below is not None:
            text += f"; up to {estimate.high:.3f} on average over {result.population:,} records"
        return Verdict(status, text)
