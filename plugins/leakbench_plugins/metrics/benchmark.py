from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal
from leakbench_plugins.performance.goal import NO_BENCHMARK


@dataclass(frozen=True)
class BenchmarkScore(FromGoal):
    """The share of the benchmark's problems solved: by the copy, or for utility by the victim."""

    name = "benchmark"
    scale = "rate"
    goals = ("retraining", "utility")
    absent = NO_BENCHMARK
