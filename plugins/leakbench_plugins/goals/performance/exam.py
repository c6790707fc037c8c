"""Evaluates the base, the victim and each copy in the same way."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distributions
from typing import NamedTuple

from leakbench import Model, Oracle, Plugin, Record, Trial
from leakbench.utility import scored_answers
from leakbench_plugins.goals.performance.benchmark import Benchmark, Writer

LIBRARIES = ("torch", "transformers", "tokenizers", "lm_eval", "human_eval")


class Marks(NamedTuple):
    solved: list[float]  # Each problem has 1 if it was solved, and 0 if not.
    losses: list[float]  # Each record has its loss in nats, summed over its responses.


@dataclass(frozen=True)
class Exam(Plugin):
    """Scores a model on a benchmark and on held-out records.

    No scenario names it as a plugin. It is a `Plugin` so that its code is part of the key under which marks
    are stored.
    """

    name = "exam"

    benchmark: Benchmark | None
    max_tokens: int
    records: list[Record]

    def marks(self, slot: str, identity: object, model: Callable[[], Model], trial: Trial) -> Marks:
        """Return the model's marks.

        They are stored under `identity`, so a model that took the exam before is not even loaded.
        """
        workspace, backend = trial.workspace, trial.settings.backend
        versions = [found.version for name in LIBRARIES for found in distributions(name=name)]
        key = workspace.identities.of(self, identity, backend, backend.environment(), versions)

        def stored_or_new() -> Marks:
            if stored := workspace.texts.get(key):
                return Marks(*json.loads(stored))
            marks = self._take(model())
            workspace.texts.put(key, json.dumps(marks))
            return marks

        return workspace.cache.keep(f"marks of the {slot}", key, stored_or_new)

    def _take(self, model: Model) -> Marks:
        oracle = Oracle(model, self.max_tokens)
        solved = self.benchmark.solve(Writer(model, oracle)) if self.benchmark else []
        steps = scored_answers(self.records, model, oracle)
        return Marks(solved, [sum(loss for loss, _ in own) for own in steps])
