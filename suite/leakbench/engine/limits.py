"""Checks that a job fits the model before any work starts."""

import sys
from typing import NamedTuple, Self

from transformers import PreTrainedModel

from leakbench.common.errors import LeakbenchError
from leakbench.engine.choice import Task

CONTEXT_SETTINGS = ("max_position_embeddings", "max_seq_len", "max_target_positions")


class Limits(NamedTuple):
    context: int
    vocabulary: int
    embedding_width: int

    @classmethod
    def of(cls, model: PreTrainedModel) -> Self:
        config = model.config.get_text_config()
        stated = (getattr(config, name, None) for name in CONTEXT_SETTINGS)
        context = next((length for length in stated if length and length > 0), sys.maxsize)
        embeddings = model.get_input_embeddings().get_parameter("weight")
        return cls(context, *embeddings.shape)

    def check(self, task: Task) -> None:
        job = task.job
        if job.soft_prompt is not None and job.soft_prompt.shape[1:] != (self.embedding_width,):
            raise LeakbenchError(
                f"A soft prompt has the shape {list(job.soft_prompt.shape)}, "
                f"but the model needs [length, {self.embedding_width}]."
            )
        if task.prompt_length == 0:
            raise LeakbenchError("A prompt is empty: the model needs at least one token to continue from.")
        if task.prompt_length + task.steps > self.context:
            raise LeakbenchError(
                f"A prompt of {task.prompt_length} tokens and {task.steps} more to generate or score "
                f"do not fit the model's context of {self.context} tokens."
            )
        ids = job.context + job.forced
        if ids and not 0 <= min(ids) <= max(ids) < self.vocabulary:
            raise LeakbenchError(
                f"A token is outside the model's vocabulary of {self.vocabulary}. "
                "Does the tokenizer belong to this model?"
            )
