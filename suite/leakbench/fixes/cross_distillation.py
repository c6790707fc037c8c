"""Cross-distillation for a `Trainer`."""

import math
from collections.abc import Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import IterableDataset

from leakbench.api.training import Example
from leakbench.common.errors import LeakbenchError
from leakbench.fixes.folds import assign_folds
from leakbench.fixes.rows import as_records, read_rows
from leakbench.fixes.sequences import Labelled, sequences
from leakbench.text.duplicates import SIMILARITY
from leakbench.training.distillation import Prediction, distillation_losses, median_predictions

if TYPE_CHECKING:
    from peft import LoraConfig
    from transformers import Trainer


def use_cross_distillation(
    trainer: Trainer,
    group: str | None = None,
    folds: int = 4,
    *,
    teacher_lora: LoraConfig | None = None,
    teacher_args: Mapping[str, Any] | None = None,
    top: int = 32,
    similarity: float = SIMILARITY,
) -> None:
    """Tune the teachers now, and make the trainer learn their median in place of its labels.

    `group` is the column of the training set that says whose record a row is. Each fold has a teacher,
    which is tuned on it alone by the trainer's arguments, with any that `teacher_args` replaces.
    """
    from leakbench.fixes.teachers import teacher_of  # The plugin's folds should not pay for `Trainer`.

    _check(trainer, teacher_lora, teacher_args or {}, top)
    found = list(read_rows(trainer, group))
    rows = [row for row, _ in found]
    if not rows:
        raise LeakbenchError("no row of the trainer's `train_dataset` has a label to learn")
    examples = _examples(rows)
    records = as_records(found, trainer.processing_class)
    # Equal rows have one prediction, so they must be in one fold even if their labels differ.
    numbers = {ids: f"\0row {number}" for number, ids in enumerate(examples)}
    records = [
        each._replace(other_groups=(numbers[row.ids],)) for each, row in zip(records, rows, strict=True)
    ]
    fold_of = dict(
        zip((examples[row.ids] for row in rows), assign_folds(records, folds, similarity), strict=True)
    )

    def teacher_on(fold: int) -> AbstractContextManager[Any]:
        own = [row for row in rows if fold_of[examples[row.ids]] == fold]
        changes = teacher_args or {}
        return teacher_of(
            trainer, own, teacher_lora, {**_steps(trainer, len(own) / len(rows), changes), **changes}
        )

    _replace_loss(trainer, examples, median_predictions(fold_of, teacher_on, top))


def _steps(trainer: Any, share: float, changes: Mapping[str, Any]) -> dict[str, int]:
    """Return the trainer's counts of steps, cut to a teacher's share of the rows."""
    counts = {name: getattr(trainer.args, name) for name in ("max_steps", "warmup_steps")}
    # Under 1, `warmup_steps` is a share already.
    steps = {name: math.ceil(count * share) for name, count in counts.items() if count >= 1}
    return steps | {"max_steps": -1} if "num_train_epochs" in changes else steps


def _examples(rows: Sequence[Labelled]) -> dict[tuple[int, ...], Example]:
    """Return an example for each row's tokens, whose response starts at the first labelled one."""
    starts: dict[tuple[int, ...], int] = {}
    for row in rows:
        starts[row.ids] = min(row.positions[0], starts.get(row.ids, len(row.ids)))
    return {ids: Example(ids[:start], ids[start:]) for ids, start in starts.items()}


def _replace_loss(
    trainer: Any, examples: Mapping[tuple[int, ...], Example], predictions: Mapping[Example, Prediction]
) -> None:
    plain_loss = trainer.compute_loss

    def compute_loss(
        model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if not model.training:
            return plain_loss(model, inputs, return_outputs, num_items_in_batch=num_items_in_batch)
        batch, labelled, read = [], [], 0
        for row in sequences(inputs):
            if not (example := examples.get(row.ids)) or row.positions[0] < len(example.prompt):
                raise LeakbenchError(
                    "a batch has tokens that the teachers did not read: the training set and the collator "
                    "must give each row the same tokens every time"
                )
            batch.append(example)
            labelled += [read + position - len(example.prompt) for position in row.positions]
            read += len(example.response)
        if not batch:
            return torch.zeros((), device=trainer.args.device, requires_grad=True)
        losses = distillation_losses(predictions, model, batch)[labelled]
        # The trainer counts the labels of all the batches that it accumulates, if the model lets it.
        return losses.sum() / (len(losses) if num_items_in_batch is None else num_items_in_batch)

    trainer.compute_loss = compute_loss


def _check(trainer: Any, lora: Any, changes: Mapping[str, Any], top: int) -> None:
    arguments, dataset = trainer.args, trainer.train_dataset
    adapters = getattr(trainer.model, "peft_config", {}).values()
    is_divided = trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled
    unknown = sorted(changes.keys() - vars(arguments).keys())
    needs = {
        "one process with at most one GPU, and neither DeepSpeed nor FSDP": (
            max(arguments.world_size, arguments.n_gpu) == 1 and not is_divided
        ),
        "a `train_dataset` that is not streamed": (
            isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
        ),
        "the tokenizer as the trainer's `processing_class`": trainer.processing_class is not None,
        "a trainer that has not trained yet, since its model is the teachers' base": (
            not trainer.state.global_step and "compute_loss" not in vars(trainer)
        ),
        "a trainer with no `compute_loss_func`, since it replaces the loss": not trainer.compute_loss_func,
        "a model with no soft prompt": not any(each.is_prompt_learning for each in adapters),
        "no `teacher_lora` for a model with an adapter, which its teachers tune": not (lora and adapters),
        f"`teacher_args` that the trainer's arguments have, unlike {unknown}": not unknown,
        "a `top` of at least 1": top >= 1,
    }
    if unmet := [need for need, is_met in needs.items() if not is_met]:
        raise LeakbenchError(f"cross-distillation needs {'; and '.join(unmet)}")
