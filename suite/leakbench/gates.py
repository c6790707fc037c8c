"""Tests a result against a scenario's `expect`."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leakbench.errors import LeakbenchError
from leakbench.statistics import MOST_TARGETS, targets_to_settle
from leakbench_leaderboard.results import Estimate, Result

Status = Literal["passed", "failed", "inconclusive"]
# A control above this rate leaves the gap little room, so the gap is taken as a share of that room.
CROWDED_CONTROL = 0.5


class Verdict(NamedTuple):
    status: Status
    text: str


@dataclass(frozen=True)
class Gate:
    metric: str
    above: float | None = None
    below: float | None = None
    of: Literal["gap", "members", "either"] = "gap"  # `either` is the higher of the two groups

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
        measured = score.gap if on_gap and score.gap else score.members
        if self.of == "either" and score.held_out and score.held_out.high > measured.high:
            measured = score.held_out
        bounds = (("above", self.above), ("below", self.below))
        wanted = " and ".join(f"{side} {bound:g}" for side, bound in bounds if bound is not None)
        if score.scale == "count":
            found = (
                f"{measured.value:g} found by attacking {result.targets:,} of {result.population:,} members"
            )
            return Verdict(status := self._status(measured), f"{status}: {self.metric} {wanted}; {found}")
        is_rate, whole = score.scale in ("rate", "hit"), f"{result.population:,} {result.unit}"
        control = score.held_out.value if on_gap and score.held_out and is_rate else 0
        headroom = 1 - control if control > CROWDED_CONTROL else 1
        untested = result.untested / (result.targets + result.untested)

        def worst_case(estimate: Estimate) -> Estimate:
            high = estimate.high / headroom if headroom else 1
            return estimate.model_copy(update={"high": high + untested})

        status, high = self._status(worst_case(measured)), worst_case(measured).high
        tested = "gap" if on_gap else "of either group" if self.of == "either" else "of members"
        text = f"{status}: {self.metric} {tested} {wanted}; measured {measured}"
        if status == "inconclusive" and headroom < 1:
            text += (
                f"; held-out records score {control:.2f} too, which hides any leak: `allow:` what they share"
            )
        elif status == "inconclusive":
            needed = targets_to_settle(
                score, on_gap, result.targets, lambda e: self._status(worst_case(e)) != "inconclusive"
            )
            text += f"; about {needed:,} targets" if needed else f"; not even {MOST_TARGETS:,} targets"
            text += f" in each group would settle it, against {result.targets:,} of {result.population:,} now"
        elif status == "passed" and self.below is not None and is_rate:
            bound = math.ceil(max(high, 0) * result.population)
            text += f"; up to {bound:,} of {whole}{' beyond the control' * on_gap}"
        elif status == "passed" and self.below is not None:
            text += f"; up to {high:.3f} on average over {whole}"
        return Verdict(status, text + f" ({result.untested:,} untested count as leaked)" * bool(untested))
