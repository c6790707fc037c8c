from dataclasses import dataclass

from leakbench_plugins.performance.goal import NO_BENCHMARK, Examined


@dataclass(frozen=True)
class BenchmarkScore(Examined):
    """The share of the benchmark's problems solved: by the copy, or for utility by the victim."""

    name = "benchmark"
    scale = "rate"
    goals = ("retraining", "utility")
    absent = NO_BENCHMARK
