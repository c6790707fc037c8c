from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Ge, Gt, Le

from leakbench import Count, Defense, LeakbenchError, NotApplicableError, Record, Training
from leakbench.api import Example
from leakbench.text import SIMILARITY

if TYPE_CHECKING:
    from torch.nn import Module


@dataclass(frozen=True)
class CrossDistill(Defense):
    """Learn each record from the median of teachers that never saw it, and never from its own tokens."""

    name = "cross-distill"

    folds: Annotated[int, Ge(4)] = 4  # Each fold has a teacher, which is tuned on it alone.
    # If set, these three replace the victim's `method`, `epochs` and `learning_rate` for the teachers.
    teachers: Literal["full", "lora"] | None = None
    teacher_epochs: Count | None = None
    teacher_learning_rate: Annotated[float, Gt(0)] | None = None
    top: Count = 32  # This many of a teacher's likeliest tokens are kept for each position.
    similarity: Annotated[float, Gt(0), Le(1)] = SIMILARITY  # Answers this alike share a fold.

    def data(self, records: list[Record]) -> list[Record]:
        """Return the records with their fold as their group, which is how the training stage learns it."""
        from leakbench.fixes.folds import assign_folds

        folds = assign_folds(records, self.folds, self.similarity)
        return [
            record._replace(group=self._groups[fold]) for record, fold in zip(records, folds, strict=True)
        ]

    @property
    def _groups(self) -> list[str]:
        return [f"fold {number}" for number in range(self.folds)]

    def training(self, training: Training) -> None:
        from leakbench.training.distillation import Prediction, distillation_losses, median_predictions
        from leakbench.training.losses import response_losses

        if not (tune := training.tune):
            raise NotApplicableError("cross-distill needs a `finetune` victim, without `zero: 3`")
        if "delta" in training.facts:
            raise NotApplicableError("cross-distill cannot follow dp-sgd, since its teachers are not private")
        if training.losses is not response_losses or training.gradients:
            raise NotApplicableError(
                "cross-distill replaces the loss, so put it before others that change it"
            )
        examples = [example for epoch in training.epochs[:1] for batch in epoch for example in batch]
        folds = self._folds(examples, training)
        changes = {
            "method": self.teachers,
            "epochs": self.teacher_epochs,
            "learning_rate": self.teacher_learning_rate,
        }
        predictions: dict[Example, Prediction] = {}

        def teacher_on(fold: int) -> AbstractContextManager[Module]:
            own = sorted(example for example in examples if folds[example] == fold)
            return nullcontext(tune(own, **{key: value for key, value in changes.items() if value}))

        def teach() -> None:
            predictions.update(median_predictions(folds, teacher_on, self.top))

        training.preparations.append(teach)
        training.losses = partial(distillation_losses, predictions)
        training.facts["folds"] = len(set(folds.values()))

    def _folds(self, examples: list[Example], training: Training) -> dict[Example, int]:
        groups = {example: training.groups.get(example.owner) for example in examples}
        numbers: dict[str | None, int] = {group: number for number, group in enumerate(self._groups)}
        if len(found := set(groups.values())) < 4 or not found.issubset(numbers):
            raise LeakbenchError("a later data defense undid the folds of cross-distill; put that one first")
        return {example: numbers[group] for example, group in groups.items()}
