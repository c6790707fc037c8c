from dataclasses import dataclass

from leakbench_plugins.performance.goal import NO_BENCHMARK, Examined


@dataclass(frozen=True)
class BaseBenchmark(Examined):
    """The share of the benchmark's problems that the base solves."""

    name = "base_benchmark"
    scale = "rate"
    goals = ("retraining",)
    absent = NO_BENCHMARK
