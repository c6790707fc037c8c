"""Checks a result file without a rerun: its path, its counts, and whether its scores fit its rows."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from leakbench.api.cell import Goal, Metric
from leakbench.api.registry import Registry
from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Record
from leakbench.common.targets import Row
from leakbench.run.scoring import score_of
from leakbench.scenario.axes import Reader
from leakbench.scenario.nodes import parse
from leakbench_leaderboard.results import Result, Score, path_of

# Rows are saved to six places, and scores are computed before that.
ROUNDING = 1e-4


def inconsistencies(result: Result, path: Path, registry: Registry) -> Iterator[str]:
    place = path_of(Path(), result.scenario, result.key, result.id)
    # A run finds a cell's stored result by its path under `results/`, so a file there must be at its own
    # path. Anywhere else, a file may have any name.
    if path.resolve().match("results/*/*/*") and path.resolve().parts[-3:] != place.parts:
        yield f"its contents belong at {place}"
    members = sum(row.member for row in result.rows)
    if (result.targets, result.controls) != (members, len(result.rows) - members):
        yield "`targets` and `controls` are not the numbers of its rows"
    if (result.control == "none") != (not result.controls):
        yield f"it has {result.controls:,} controls, and says `control: {result.control}`"
    if not result.scores:
        yield "it has no scores"
    metrics = {metric.name: metric for metric in _metrics(result, registry)}
    for name in sorted(result.scores.keys() - metrics):
        yield f"it has a score for {name}, which is not among its metrics"
    rows = [Row(Record((), row.file, row.line), row.member, row.scores) for row in result.rows]
    for name, metric in metrics.items():
        if name in result.scores:
            problems = list(_score_problems(metric, result.scores[name], rows, None))
            # A goal may bound a score's interval. Earlier releases did not, and their results still hold.
            if problems and (highest := _highest(metric, result, registry)):
                problems = list(_score_problems(metric, result.scores[name], rows, highest))
            yield from problems
        elif any(name in row.scores for row in rows if row.member):
            yield f"its rows have {name}, and its scores leave that out"


def _metrics(result: Result, registry: Registry) -> tuple[Metric, ...]:
    node = parse(yaml.safe_dump(result.settings.get("metrics")).encode(), Path("its metrics"))
    metrics, *others = Reader(registry, Path()).read(node, tuple[Metric, ...], "metrics")
    if others:
        raise LeakbenchError("its settings are those of more than one cell")
    return metrics.value


def _highest(metric: Metric, result: Result, registry: Registry) -> float | None:
    node = parse(yaml.safe_dump(result.settings.get("goal")).encode(), Path("its settings"))
    try:
        goal: Goal = Reader(registry, Path()).read(node, Goal, "goal")[0].value
    except LeakbenchError:  # The goal may name files that are not here.
        return None
    return goal.highest(metric.name)


def _score_problems(
    metric: Metric, claimed: Score, rows: Sequence[Row], highest: float | None
) -> Iterator[str]:
    values = [row.scores[metric.name] for row in rows if metric.name in row.scores]
    if metric.scale in ("mean", "rate", "hit") and not all(0 <= value <= metric.most for value in values):
        yield f"a row's {metric.name} is not between 0 and {metric.most:g}"
        return
    computed = score_of(metric, rows, highest)
    if claimed.scale != computed.scale:
        yield f"{metric.name} is given as a {claimed.scale}, and is a {computed.scale}"
    for part in ("members", "held_out", "gap"):
        given, due = getattr(claimed, part), getattr(computed, part)
        ends = zip(vars(given).values(), vars(due).values(), strict=True) if given and due else ()
        same = all(math.isclose(a, b, rel_tol=ROUNDING, abs_tol=ROUNDING) for a, b in ends)
        if not same or (given is None) != (due is None):
            yield f"{metric.name} ({part}) is given as {given}, and its rows give {due}"
