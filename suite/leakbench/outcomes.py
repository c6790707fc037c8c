"""Takes a cell to its outcome: a stored or new result and its verdicts, or the reason that there is none."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from leakbench.bench import Bench
from leakbench.crashes import crash_report
from leakbench.defense_cost import cost_lines
from leakbench.errors import LeakbenchError, NotApplicableError
from leakbench.records import listed
from leakbench.registry import Registry
from leakbench.runner import Measurement, Timer
from leakbench.scenario.cells import Cell, read_scenario
from leakbench_leaderboard.index import refresh
from leakbench_leaderboard.results import NewerFormatError, Result

ADVICE = (
    "To try: train with `defense: {stack: [dedup, goldfish]}`, and with `scrub` against rare words and "
    "personal details. Hiding or boosting log-probabilities does not stop greedy extraction."
)

Status = Literal["passed", "not gated", "failed", "inconclusive", "invalid", "not applicable"]


class Outcome(BaseModel):
    """Holds no record text, so it is safe in any log."""

    cell: str
    status: Status
    gated: bool
    messages: list[str]
    result: Result | None = None
    stored: bool = False
    page: Path | None = None

    @property
    def red(self) -> bool:
        return self.status != "passed" if self.gated else self.status == "invalid"


def _concerned(result: Result, metric: str) -> str:
    # What is counted may belong to any record, so its metric says which.
    rows = [row for row in result.rows if row.member and row.scores.get(metric)]
    if result.scores[metric].scale == "count" or not rows:
        return ""
    rows.sort(key=lambda row: (-row.scores[metric], row.line))
    return f"members with the highest {metric}: {listed([f'{row.file}:{row.line}' for row in rows])}"


def _judge(cell: Cell, result: Result, stored: bool, page: Path) -> Outcome:
    verdicts = [gate.check(result) for gate in cell.gates]
    statuses = {verdict.status for verdict in verdicts}
    ranked: tuple[Status, ...] = ("failed", "inconclusive", "passed")
    messages = [verdict.text for verdict in verdicts]
    open_gates = [
        g for g, v in zip(cell.gates, verdicts, strict=True) if v.status != "passed" and g.below is not None
    ]
    if open_gates:
        messages += [*filter(None, (_concerned(result, gate.metric) for gate in open_gates)), ADVICE]
    if verdicts and (cell.settings.defense.at("logits") or cell.settings.defense.at("response")):
        messages.append(f"this holds only where {cell.settings.defense.name} is deployed")
    messages += cost_lines(result.utility, result.facts)
    return Outcome(
        cell=cell.name,
        status=next((status for status in ranked if status in statuses), "not gated"),
        gated=bool(cell.gates),
        messages=messages,
        result=result,
        stored=stored,
        page=page if page.exists() else None,
    )


def run_cell(
    cell: Cell, bench: Bench, root: Path, timer: Timer = lambda attack: attack(), remeasure: bool = False
) -> Outcome:
    measurement = None
    status: Status = "invalid"
    try:
        measurement = Measurement(cell, bench, root.resolve())
        stored = None if remeasure else measurement.stored()
        return _judge(cell, stored or measurement.run(timer), bool(stored), measurement.page)
    except NotApplicableError as error:
        status, messages = "not applicable", [str(error)]
    except (LeakbenchError, NewerFormatError) as error:
        messages = [str(error)]
    except (Exception, SystemExit) as error:
        log = measurement.page.with_suffix(".log") if measurement else bench.home / "private" / "crash.log"
        messages = crash_report(error, measurement.records if measurement else (), log)
    return Outcome(cell=cell.name, status=status, gated=bool(cell.gates), messages=messages)


def run_scenario(
    path: str | Path, *, home: Path | None = None, fresh: bool = False, plugins: Iterable[object] = ()
) -> list[Outcome]:
    """Run every cell of a scenario file, whatever its tier, and refresh the leaderboard."""
    cells = read_scenario(Path(path), Registry(plugins)).cells
    bench = Bench(home, fresh)
    outcomes = [run_cell(cell, bench, Path.cwd()) for cell in cells]
    refresh(bench.home)
    return outcomes
