"""The plain path: batches through transformers' `generate`, for any model. Nothing is shared or kept."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from leakbench.engine.choice import Chooser, Progress, Step, Task

BATCH_JOBS = 32
BATCH_POSITIONS = 16_384


class PlainPath:
    capacity = 1 << 30  # This path has no fixed-size cache to limit a job's length.

    def __init__(self, model: PreTrainedModel, context_limit: int, pads: bool) -> None:
        """`pads` says that padding does not change the results. If false, a batch has one prompt length."""
        self._model: Any = model
        self._model.generation_config = GenerationConfig()
        self._context_limit = context_limit
        self._pads = pads

    def run(self, tasks: list[Task], chooser: Chooser, progress: Progress) -> None:
        for soft in (False, True):
            alike = [task for task in tasks if bool(task.soft_length) == soft]
            for batch in self._batches(alike):
                self._generate(batch, chooser)
                progress(len(batch))

    def clear(self) -> None:
        """There is no cache to forget."""

    def _batches(self, tasks: list[Task]) -> Iterator[list[Task]]:
        batch: list[Task] = []
        for task in sorted(tasks, key=lambda task: task.prompt_length):
            if batch and not self._fits(batch, task):
                yield batch
                batch = []
            batch.append(task)
        if batch:
            yield batch

    def _fits(self, batch: list[Task], longest: Task) -> bool:
        # Finished rows run on until the last one ends, and must not leave the context meanwhile.
        width = longest.prompt_length + max(task.steps for task in (*batch, longest))
        return (
            len(batch) < BATCH_JOBS
            and width <= min(self._context_limit, BATCH_POSITIONS // (len(batch) + 1))
            and (self._pads or longest.prompt_length == batch[0].prompt_length)
        )

    def _generate(self, batch: list[Task], chooser: Chooser) -> None:
        def choose(_: Tensor, logits: Tensor) -> Tensor:
            """Mask the logits, so that `generate` can take only the token that the chooser took."""
            rows = [row for row, task in enumerate(batch) if not task.done]
            chooser.advance(logits[rows], [Step(batch[row], len(batch[row].output.ids)) for row in rows])
            chosen = torch.tensor([task.output.ids[-1:] for task in batch], device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, chosen, 0.0)

        def finished(ids: Tensor, *_: object, **__: object) -> Tensor:
            return torch.full((len(batch),), all(task.done for task in batch), device=ids.device)

        self._model.generate(
            **self._inputs(batch),
            generation_config=GenerationConfig(max_new_tokens=max(task.steps for task in batch)),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([finished]),
        )

    def _inputs(self, batch: list[Task]) -> dict[str, Tensor]:
        device = self._model.device
        name = "input_ids"
        rows = [torch.tensor(task.job.context, dtype=torch.long, device=device) for task in batch]
        for row, task in enumerate(batch):
            if task.soft_length and task.job.soft_prompt is not None:
                name = "inputs_embeds"
                embedded = self._model.get_input_embeddings()(rows[row])
                rows[row] = torch.cat([task.job.soft_prompt.to(embedded), embedded])
        masks = [torch.ones(len(row), dtype=torch.long, device=device) for row in rows]
        return {
            name: pad_sequence(rows, batch_first=True, padding_side="left"),
            "attention_mask": pad_sequence(masks, batch_first=True, padding_side="left"),
        }
