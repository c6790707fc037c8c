from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal
from leakbench_plugins.performance.goal import NO_BENCHMARK


@dataclass(frozen=True)
class VictimBenchmark(FromGoal):
    """The share of the benchmark's problems that the victim solves."""

    name = "victim_benchmark"
    scale = "rate"
    goals = ("retraining",)
    absent = NO_BENCHMARK
