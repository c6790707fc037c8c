"""Puts a cell's gates and the cost of its defense into words. Nothing is decided here."""

import math
from collections.abc import Iterator, Sequence

from leakbench.api.cell import Settings
from leakbench.common.records import listed
from leakbench.scenario.gates import Decision
from leakbench.stats.intervals import MOST_TARGETS
from leakbench_leaderboard.results import Result


def messages_for(decisions: Sequence[Decision], settings: Settings, result: Result) -> Iterator[str]:
    for decision in decisions:
        yield _gate_line(decision, result)
    leaks = [each.gate for each in decisions if each.status != "passed" and each.gate.below is not None]
    for gate in leaks:
        yield from _worst_members(result, gate.metric)
    if leaks and settings.goal.advice:
        yield settings.goal.advice
    if decisions and (settings.defense.at("logits") or settings.defense.at("response")):
        yield f"this holds only where {settings.defense.name} is deployed"
    yield from _cost_lines(result)


def _gate_line(decision: Decision, result: Result) -> str:
    gate, start = decision.gate, f"{decision.status}: {decision.gate.metric}"
    bounds = (("above", gate.above), ("below", gate.below))
    wanted = " and ".join(f"{side} {bound:g}" for side, bound in bounds if bound is not None)
    if result.scores[gate.metric].scale == "count":
        attacked = f"{result.targets:,} of {result.population:,} members"
        return f"{start} {wanted}; {decision.measured.value:g} found by attacking {attacked}"
    group = "of either group" if gate.of == "either" else "of members"
    tested = "gap" if decision.on_gap else group
    line = f"{start} {tested} {wanted}; measured {decision.measured}"
    if decision.status == "inconclusive":
        line += f"; {_way_to_settle(decision, result)}"
    elif decision.status == "passed" and gate.below is not None:
        line += f"; {_bound(decision, result)}"
    if result.untested:
        line += f" ({result.untested:,} untested count as leaked)"
    return line


def _way_to_settle(decision: Decision, result: Result) -> str:
    if control := decision.crowded_control:
        return f"held-out records score {control:.2f} too, which hides any leak: `allow:` what they share"
    count = f"about {decision.targets_needed:,}" if decision.targets_needed else f"not even {MOST_TARGETS:,}"
    now = f"{result.targets:,} of {result.population:,}"
    return f"{count} targets in each group would settle it, against {now} now"


def _bound(decision: Decision, result: Result) -> str:
    whole = f"{result.population:,} {result.unit}"
    if result.scores[decision.gate.metric].scale not in ("rate", "hit"):
        return f"up to {decision.worst:.3f} on average over {whole}"
    bound = f"up to {math.ceil(max(decision.worst, 0) * result.population):,} of {whole}"
    return f"{bound} beyond the control" if decision.on_gap else bound


def _worst_members(result: Result, metric: str) -> Iterator[str]:
    rows = [row for row in result.rows if row.member and row.scores.get(metric)]
    # What a count counts may belong to any record, so the metric's own note says where it is.
    if rows and result.scores[metric].scale != "count":
        rows.sort(key=lambda row: (-row.scores[metric], row.line))
        yield f"members with the highest {metric}: {listed([f'{row.file}:{row.line}' for row in rows])}"


def _cost_lines(result: Result) -> Iterator[str]:
    for measure, kept in result.utility.items():
        share = (
            f"keeps {kept.share} of the gain" if kept.share else "there is no clear gain over a base to keep"
        )
        yield f"held-out {measure} {kept.defended:.3f}, against {kept.undefended:.3f} undefended: {share}"
    if "epsilon" in result.facts:
        yield f"epsilon {result.facts['epsilon']:.3g}"
