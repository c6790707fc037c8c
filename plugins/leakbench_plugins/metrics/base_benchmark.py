from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal
from leakbench_plugins.performance.goal import NO_BENCHMARK


@dataclass(frozen=True)
class BaseBenchmark(FromGoal):
    """The share of the benchmark's problems that the base solves."""

    name = "base_benchmark"
    scale = "rate"
    goals = ("retraining",)
    absent = NO_BENCHMARK
