"""Trains the attacker's copy of the victim on what an attack got out of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from leakbench import Attempt, Defense, LeakbenchError, Message, NotApplicableError, Record, Trial, Weights
from leakbench.models import Codec
from leakbench.training import Recipe, examples, fine_tuned


@dataclass(frozen=True)
class CopyRecipe(Recipe):
    chat_template: str | None = None  # This is the victim's template, so that all models are prompted alike.

    def codec(self) -> Codec:
        codec = super().codec()
        return codec.with_template(self.chat_template) if self.chat_template else codec


def copy_recipe(trial: Trial, overrides: Mapping[str, Any]) -> CopyRecipe:
    victim, base = trial.settings.victim, trial.attackers_weights
    if base is None:
        raise NotApplicableError(
            "retraining needs a base model: give the victim a `base`, or `attacker_base`"
        )
    values: dict[str, Any] = {"keep": "last"}
    if isinstance(victim, Recipe):
        values = {field.name: getattr(victim, field.name) for field in fields(Recipe)}
    values |= {name: value for name, value in overrides.items() if value is not None}
    values |= {"base": base.adapter or base.model, "template": None}
    return CopyRecipe(**values, chat_template=trial.deployment.template)


def extracted(attempt: Attempt) -> Iterator[Record]:
    """Yield a training pair for each guess.

    Earlier turns are left out, because they are true text that the attack never extracted.
    """
    prompt = attempt.target.clue.prompt
    *history, asked = prompt.messages
    system = [message for message in history if message.role == "system"]
    for guess in attempt.guesses:
        question = Message(asked.role, guess.clue) if guess.clue else asked
        # A template's closing space comes back as the start of the answer.
        answer = Message("assistant", guess.text.removeprefix(" "))
        yield Record((*system, question, answer), tools=prompt.tools)


def train_copy(
    attempts: Sequence[Attempt], recipe: Recipe, label: str, trial: Trial
) -> tuple[Weights, list[str]]:
    """Return the copy, and notes on what it was trained on."""
    codec = recipe.codec()

    def usable(record: Record) -> bool:
        lengths = [example.length for example in examples(record, codec)]
        return bool(lengths) and max(lengths) <= codec.context

    # The attacker has no true records, so `keep: best` validates on the last clues' pairs.
    spare = math.ceil(recipe.validation * len(attempts)) if recipe.keep == "best" else 0
    cut = len(attempts) - spare
    train, validation = (
        [record for attempt in part for record in extracted(attempt) if usable(record)]
        for part in (attempts[:cut], attempts[cut:])
    )
    if not train:
        raise LeakbenchError(f"the attack gave the {label} no pair to train on")
    notes = []
    if lost := sum(len(attempt.guesses) for attempt in attempts) - len(train) - len(validation):
        notes.append(f"{lost:,} guesses were empty or too long for the {label} to train on")
    notes.append(f"the {label} was trained on {len(train):,} pairs from {cut:,} clues")
    return Weights(
        fine_tuned(recipe, train, validation, Defense(), trial.settings.seed, trial.workspace)
    ), notes
