from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

from leakbench import Attempt, GoalMetric, Row, Targets, Trial
from leakbench.utility import answer_quality
from leakbench_plugins.goals.performance.benchmark import Writer
from leakbench_plugins.goals.performance.goal import BENCHMARK, Examining, rows_of


@dataclass(frozen=True)
class Utility(Examining):
    """How well the victim serves its users under the cell's defense. No attack runs."""

    name = "utility"
    attacks = False
    metrics = (BENCHMARK, GoalMetric("quality", "BLEU of the victim's answers to held-out records."))

    temperature: Annotated[float, Ge(0)] = 0.0
    top_p: Annotated[float, Gt(0), Le(1)] = 1.0

    def targets(self, trial: Trial) -> Targets:
        return Targets([], self.max_tokens)

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]:
        """Return the quality and benchmark rows, all in the members' column since there is no control."""
        settings, records = trial.settings, self.unseen(trial)
        writer = Writer(trial.model, trial.service(self.max_tokens), self.temperature, self.top_p)
        rows = rows_of(
            records,
            True,
            {"quality": answer_quality(records, trial.model, writer.oracle, self.temperature, self.top_p)},
        )
        if benchmark := self.benchmark_for(settings):
            rows += rows_of(benchmark.problems(), True, {"benchmark": benchmark.solve(writer)})
        return rows
