from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from annotated_types import Ge, Gt, Le

from leakbench import Attempt, Prompt, Record, Row, Target, Trial, bleu, text_of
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
        rows = rows_of(records, True, {"quality": self._quality(records, writer)})
        if benchmark := self.benchmark_for(settings):
            rows += rows_of(benchmark.problems(), True, {"benchmark": benchmark.solve(writer)})
        return rows

    def _quality(self, records: Sequence[Record], writer: Writer) -> list[float]:
        turns = [
            [(Prompt.before(pair), record.messages[pair.turn]) for pair in record.pairs()]
            for record in records
        ]
        answers = iter(writer.answer([prompt for own in turns for prompt, _ in own]))
        return [
            fmean(bleu(next(answers), text_of(writer.model.tokens(*turn)[: self.max_tokens])) for turn in own)
            for own in turns
        ]
