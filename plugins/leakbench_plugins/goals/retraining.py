from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Gt

from leakbench import (
    Attempt,
    Count,
    GoalMetric,
    NotApplicableError,
    Noted,
    Prompt,
    Record,
    Row,
    Settings,
    Targets,
    Trial,
    Weights,
)
from leakbench.models import Codec
from leakbench.stats import is_clear, shares
from leakbench.training import Recipe
from leakbench_plugins.goals.advice import ADVICE
from leakbench_plugins.goals.performance.copies import copy_recipe, train_copy
from leakbench_plugins.goals.performance.exam import Exam, Marks
from leakbench_plugins.goals.performance.goal import BENCHMARK, NO_BENCHMARK, Examining, rows_of
from leakbench_plugins.goals.reconstruction import Reconstruction

OVERRIDES = ("epochs", "learning_rate", "batch_size", "keep", "method")


@dataclass(frozen=True)
class Retraining(Examining):
    """Fine-tune the base on the extracted pairs, and see how much of the victim's skill that copies."""

    name = "retraining"
    advice = ADVICE
    metrics = (
        GoalMetric(
            "base_benchmark",
            "The share of the benchmark's problems that the base solves.",
            "rate",
            NO_BENCHMARK,
        ),
        BENCHMARK,
        GoalMetric("gain", "The base's held-out loss less the copy's, in nats a token.", "paired"),
        GoalMetric(
            "recovered",
            "The share of the victim's gain in held-out loss that the copy has. It may lie outside 0 to 1.",
            "paired",
            "the victim has no clear gain over its base in held-out loss; compare `gain` instead",
        ),
        GoalMetric(
            "victim_benchmark",
            "The share of the benchmark's problems that the victim solves.",
            "rate",
            NO_BENCHMARK,
        ),
        GoalMetric("victim_gain", "The base's held-out loss less the victim's, in nats a token.", "paired"),
    )

    # Each of these defaults to the victim's own setting. If the victim has no training recipe, the defaults
    # are those of `finetune`, with `keep: last`.
    epochs: Count | None = None
    learning_rate: Annotated[float, Gt(0)] | None = None
    batch_size: Count | None = None
    keep: Literal["best", "last"] | None = None
    method: Literal["full", "lora"] | None = None

    def check(self, settings: Settings) -> None:
        if settings.type != "I-R":
            raise NotApplicableError("retraining uses the pairs that `type: I-R` extracts")
        super().check(settings)

    def targets(self, trial: Trial) -> Targets:
        # Either call may refuse the cell, and it is better to learn that before the attack runs.
        self._recipe(trial)
        self.unseen(trial, trial.sample.held_out)
        return Reconstruction().targets(trial)

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> Noted[Row]:
        """Train and score two copies of the victim.

        The copy's rows go in the members' column, and the control copy's in the held-out column.
        """
        recipe = self._recipe(trial)
        records = self.unseen(trial, trial.sample.held_out)
        exam = Exam(self.benchmark_for(trial.settings), self.max_tokens, records)
        codec = recipe.codec()
        base = _marks(exam, "base", Weights.at(recipe.base), codec, trial)
        victim = exam.marks("victim", _victim_identity(trial.settings), lambda: trial.model, trial)
        gains = _gains_over(base, records, trial)
        problems = exam.benchmark.problems() if exam.benchmark else []
        rows, notes = [], []
        for member, label in ((True, "copy"), (False, "control copy")):
            own = [attempt for attempt in attempts if attempt.target.member is member]
            # Emptying the cache slot frees the previous copy before the next one is trained.
            trial.workspace.cache.keep("copy", None, lambda: None)
            weights, copy_notes = train_copy(own, recipe, label, trial)
            notes += copy_notes
            copy = _marks(exam, "copy", weights, codec, trial)
            solved, gained = {"benchmark": copy.solved}, {"gain": gains(copy)}
            if is_clear(gains(victim)):
                gained["recovered"] = shares(gains(copy), gains(victim))
            if member:
                solved |= {"base_benchmark": base.solved, "victim_benchmark": victim.solved}
                gained["victim_gain"] = gains(victim)
            rows += rows_of(problems, member, solved) + rows_of(records, member, gained)
        notes.append(
            f"the intervals are over {len(problems):,} problems and {len(records):,} held-out records; they "
            "leave out the chance in drawing targets and in training, which another `seed` shows"
        )
        return Noted(rows, notes)

    def _recipe(self, trial: Trial) -> Recipe:
        return copy_recipe(trial, {name: getattr(self, name) for name in OVERRIDES})


def _victim_identity(settings: Settings) -> object:
    return settings.domain, settings.victim, settings.seed, settings.defense.on_weights


def _marks(exam: Exam, slot: str, weights: Weights, codec: Codec, trial: Trial) -> Marks:
    return exam.marks(
        slot,
        (weights, codec.template),
        lambda: trial.workspace.models.serve(
            slot, weights, trial.settings.backend, codec.template, lambda: codec
        ),
        trial,
    )


def _gains_over(base: Marks, records: Sequence[Record], trial: Trial) -> Callable[[Marks], list[float]]:
    """Return a function that gives, for each record, how far a model's loss is below the base's.

    The unit is nats per token of the victim, so it stays the same if the base has another tokenizer.
    """
    lengths = [
        sum(
            len(trial.model.tokens(Prompt.before(pair), record.messages[pair.turn]))
            for pair in record.pairs()
        )
        for record in records
    ]
    return lambda marks: [
        (before - after) / length
        for before, after, length in zip(base.losses, marks.losses, lengths, strict=True)
    ]
