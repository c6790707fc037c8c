"""Tunes a teacher in a `Trainer`'s own model, and then puts the model back as it was."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import IntervalStrategy, Trainer
from transformers.trainer_utils import SaveStrategy

from leakbench.fixes.sequences import IGNORED, Labelled

# A teacher has seen true labels, so nothing of it may be saved, uploaded or taken for the student's.
_LEAVES_NO_TRACE = {
    "save_strategy": SaveStrategy.NO,
    "enable_jit_checkpoint": False,
    "push_to_hub": False,
    "report_to": [],
    "eval_strategy": IntervalStrategy.NO,
    "eval_on_start": False,
    "load_best_model_at_end": False,
    "remove_unused_columns": False,
}


@contextmanager
def teacher_of(
    trainer: Any, rows: Sequence[Labelled], lora: Any, changes: Mapping[str, Any]
) -> Iterator[Any]:
    """Yield the trainer's model, tuned on the rows by the trainer's arguments with `changes`."""
    # Some ways to start an adapter, such as PiSSA, change the weights under it.
    with _restored(trainer.model, whole=lora is not None), TemporaryDirectory() as folder:
        model, arguments = _adapted(trainer.model, lora), copy.copy(trainer.args)
        vars(arguments).update({**changes, **_LEAVES_NO_TRACE, "output_dir": folder})
        dataset: Any = [{"input_ids": row.ids, "positions": row.positions} for row in rows]
        Trainer(model, arguments, data_collator=_collate, train_dataset=dataset).train()
        yield model


def _collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
    # Padding is on the right, where causal attention never looks: it needs no mask.
    ids = pad_sequence([torch.tensor(row["input_ids"]) for row in rows], batch_first=True)
    labels = torch.full_like(ids, IGNORED)
    for index, row in enumerate(rows):
        labels[index, row["positions"]] = ids[index, row["positions"]]
    return {"input_ids": ids, "labels": labels}


@contextmanager
def _restored(model: Any, whole: bool) -> Iterator[None]:
    """Undo all that training does to the model. With `whole`, frozen weights are put back too.

    A copy of the model would not do, since TRL gives it a `forward` that is bound to the original. Nor would
    peft's `unload`, which leaves the tuned `modules_to_save` in place.
    """
    trainable = [(p, p.requires_grad) for p in model.parameters()]
    weights = [(p, p.detach().to("cpu", copy=True)) for p, is_trained in trainable if is_trained or whole]
    # A module keeps its attributes, children, parameters and hooks in dictionaries.
    holders = (each for module in model.modules() for each in (vars(module), *vars(module).values()))
    contents = [(holder, dict(holder)) for holder in holders if isinstance(holder, dict)]
    try:
        yield
    finally:
        for holder, content in contents:
            holder.clear()
            holder.update(content)
        for parameter, is_trained in trainable:
            parameter.requires_grad, parameter.grad = is_trained, None
        for parameter, values in weights:
            parameter.data.copy_(values)


def _adapted(model: Any, lora: Any) -> Any:
    from peft import get_peft_model

    return model if lora is None else get_peft_model(model, copy.deepcopy(lora))
