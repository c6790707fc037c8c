"""Holds the base class and helpers of the goals that measure a model's performance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from leakbench import Count, Goal, GoalMetric, LeakbenchError, Record, Row, Settings, Source, Trial
from leakbench.utility import unseen_records
from leakbench_plugins.goals.performance.benchmark import Benchmark
from leakbench_plugins.goals.performance.gsm8k import Gsm8k
from leakbench_plugins.goals.performance.humaneval import HumanEval

BENCHMARKS: dict[str, type[Benchmark]] = {"gsm8k": Gsm8k, "humaneval": HumanEval}
OF_DOMAIN = {"math": "gsm8k", "code": "humaneval"}
NO_BENCHMARK = "the cell has no benchmark (the goal's `benchmark` may be gsm8k or humaneval)"
FEWEST_RECORDS = 8
BENCHMARK = GoalMetric(
    "benchmark",
    "The share of the benchmark's problems solved: by the copy, or for utility by the victim.",
    "rate",
    NO_BENCHMARK,
)


@dataclass(frozen=True)
class Examining(Goal):
    beyond_sample = True

    benchmark: Literal["auto", "gsm8k", "humaneval", "none"] = "auto"
    problems: Count | None = None  # If set, only the benchmark's first `problems` problems are used.
    max_tokens: Count = 256  # Each answer has at most this many tokens.
    records: Count = 256  # The model is measured on up to this many held-out records.

    def sources(self) -> list[Source]:
        # With `auto`, the benchmark uses the domain's data, which is already part of the cell's key.
        return list(BENCHMARKS[self.benchmark]().sources()) if self.benchmark in BENCHMARKS else []

    def check(self, settings: Settings) -> None:
        if benchmark := self.benchmark_for(settings):
            benchmark.check()

    def benchmark_for(self, settings: Settings) -> Benchmark | None:
        name = OF_DOMAIN.get(settings.domain.name) if self.benchmark == "auto" else self.benchmark
        return BENCHMARKS[name](self.problems) if name in BENCHMARKS else None

    def unseen(self, trial: Trial, used: Sequence[Record] = ()) -> list[Record]:
        records = unseen_records(trial, self.records, used)
        if len(records) < min(FEWEST_RECORDS, self.records) or len(records) < 2:
            advice = "; the control took the others, so lower `targets`" if used else ""
            raise LeakbenchError(f"{len(records)} held-out records are too few to measure on{advice}")
        return records


def rows_of(records: Sequence[Record], member: bool, columns: Mapping[str, Sequence[float]]) -> list[Row]:
    return [
        Row(record, member, dict(zip(columns, values, strict=True)))
        for record, *values in zip(records, *columns.values(), strict=True)
    ]
