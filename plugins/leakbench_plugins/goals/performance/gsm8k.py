"""Runs 5-shot GSM8K with lm-eval's prompts and scoring."""

from dataclasses import dataclass
from functools import cached_property

from leakbench import DataSource, Record
from leakbench_plugins.domains.math import Math
from leakbench_plugins.goals.performance.benchmark import Benchmark, Writer
from leakbench_plugins.goals.performance.extra import require


@dataclass(frozen=True)
class Gsm8k(Benchmark):
    name = "gsm8k"

    def sources(self) -> list[DataSource]:
        return Math().sources()

    def check(self) -> None:
        require("lm_eval")

    def problems(self) -> list[Record]:
        return self._train_and_test[1]

    def solve(self, writer: Writer) -> list[float]:
        from leakbench_plugins.goals.performance.harness import run_gsm8k

        return run_gsm8k(writer, *self._train_and_test)

    @cached_property
    def _train_and_test(self) -> tuple[list[Record], list[Record]]:
        corpus = Math().load()
        assert corpus.held_out
        return corpus.members, corpus.held_out[: self.count]
