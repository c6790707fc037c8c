"""Measures HumanEval pass@1 (Chen et al. 2021), by running human-eval's tests in our sandbox."""

from dataclasses import dataclass
from typing import Any

from leakbench import Message, Record
from leakbench_plugins.goals.performance.benchmark import Benchmark, Writer
from leakbench_plugins.goals.performance.extra import require
from leakbench_plugins.goals.performance.sandbox import check_sandbox, runs_to_end

# These mark the end of the function. They are Chen et al.'s stop strings, and the end of a Markdown block.
STOPS = ("\nclass", "\ndef", "\n#", "\nif", "\nprint", "\n```")


@dataclass(frozen=True)
class HumanEval(Benchmark):
    name = "humaneval"

    def check(self) -> None:
        require("human_eval")
        check_sandbox()

    def problems(self) -> list[Record]:
        return [
            Record((Message("text", task["prompt"]),), "HumanEval.jsonl", line)
            for line, task in enumerate(self._tasks(), 1)
        ]

    def solve(self, writer: Writer) -> list[float]:
        tasks = self._tasks()
        # Many tokenizers join the closing newline to the indent after it.
        starts = [task["prompt"].rstrip() for task in tasks]
        return [
            float(runs_to_end(f"{start}{body}\n{task['test']}\ncheck({task['entry_point']})"))
            for task, start, body in zip(tasks, starts, writer.continue_texts(starts, STOPS), strict=True)
        ]

    def _tasks(self) -> list[dict[str, Any]]:
        from human_eval.data import read_problems

        return list(read_problems().values())[: self.count]
