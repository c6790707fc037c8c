"""The decoding engine: jobs in, outputs out, by the fastest path that serves the model."""

from collections.abc import Sequence

import torch
from transformers import PreTrainedModel

from leakbench.engine.choice import Chooser, Progress, Task
from leakbench.engine.jobs import Job, LogitsEdit, Output
from leakbench.engine.limits import Limits
from leakbench.engine.plain import PlainPath


class Engine:
    def __init__(self, model: PreTrainedModel, cache_bytes: int | None = None) -> None:
        self._limits = Limits.of(model)
        self._decoder = PlainPath(model, self._limits.context, pads=True)
        self.path = "plain"

    @torch.inference_mode()
    def run(
        self, jobs: Sequence[Job], edit: LogitsEdit | None = None, progress: Progress | None = None
    ) -> list[Output]:
        progress = progress or (lambda _: None)
        tasks = [Task(job) for job in jobs]
        pending = [task for task in tasks if not task.done]
        for task in pending:
            self._limits.check(task)
        if len(pending) < len(tasks):
            progress(len(tasks) - len(pending))
        self._decoder.run(pending, Chooser(edit), progress)
        return [task.output for task in tasks]

    def warm_up(self) -> None:
        pass

    def clear(self) -> None:
        self._decoder.clear()
