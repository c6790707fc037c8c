from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

from leakbench import Attempt, Row, Target, Trial, answer_quality
from leakbench_plugins.performance.benchmark import Writer
from leakbench_plugins.performance.goal import Examining, rows_of


@dataclass(frozen=True)
class Utility(Examining):
    """How well the victim serves its users under the cell's defense. No attack runs."""

    name = "utility"
    attacks = False

    temperature: Annotated[float, Ge(0)] = 0.0
    top_p: Annotated[float, Gt(0), Le(1)] = 1.0

    def targets(self, trial: Trial) -> tuple[list[Target], int]:
        return [], self.max_tokens

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]:
        """All in the members' column, since there is no control."""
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
