"""Runs in each of vLLM's workers, where the local engine's `Chooser` takes the place of vLLM's sampler.

vLLM reports log-probabilities from before its logits processors, or from after the temperature, and those of
a prompt never pass a processor. So vLLM only computes logits, and is left no token but the chosen one.
"""

import pickle
from typing import Any

import torch
from torch import Tensor
from vllm.v1.sample.logits_processor import BatchUpdate, LogitsProcessor, process_dict_updates

from leakbench.engine.choice import Chooser, Step, Task


class Choosing(LogitsProcessor):
    def __init__(self, vllm_config: object, device: torch.device, is_pin_memory: bool) -> None:
        self.tasks: list[Task] = []
        self.chooser = Chooser()
        self.error: Exception | None = None
        # This maps each row of the batch to its task and to vLLM's own list of the tokens so far.
        self._rows: dict[int, tuple[Task, list[int]]] = {}

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: BatchUpdate | None) -> None:
        process_dict_updates(
            self._rows, batch_update, lambda params, _, ids: (self.tasks[params.extra_args["task"]], ids)
        )

    def apply(self, logits: Tensor) -> Tensor:
        if not self._rows or self.error:
            return logits
        for task, ids in self._rows.values():
            # vLLM discards the tokens that were chosen in the middle of a long prompt.
            for column in task.output:
                del column[len(ids) :]
        rows = list(self._rows)
        try:
            self.chooser.advance(logits[rows], [Step(task, len(ids)) for task, ids in self._rows.values()])
        except Exception as error:  # Raising the error here would stop the engine, which later cells need.
            self.error = error
            return logits
        logits.fill_(-torch.inf)
        logits[rows, [task.output.ids[-1] for task, _ in self._rows.values()]] = 0
        return logits


class Extension:
    """Holds methods that vLLM adds to its worker. Only plain values reach it, so others are pickled."""

    model_runner: Any

    def leakbench_defend(self, edit: bytes) -> None:
        self._leakbench_choosing().chooser = Chooser(pickle.loads(edit))

    def leakbench_load(self, jobs: bytes) -> None:
        choosing = self._leakbench_choosing()
        choosing.tasks, choosing.error = list(map(Task, pickle.loads(jobs))), None

    def leakbench_collect(self) -> bytes:
        choosing = self._leakbench_choosing()
        return pickle.dumps((choosing.error, [task.output for task in choosing.tasks]))

    def _leakbench_choosing(self) -> Choosing:
        return next(p for p in self.model_runner.input_batch.logitsprocs.all if isinstance(p, Choosing))
