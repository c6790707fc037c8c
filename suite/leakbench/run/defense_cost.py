"""Measures what a defense costs in utility.

The undefended victim does better than its base model on held-out records. The cost is reported as the share
of that gain which the defended victim keeps.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from leakbench.api.cell import Trial
from leakbench.api.defense import Defense
from leakbench.api.returns import Deployment
from leakbench.common.queries import allows
from leakbench.run.preparing import measures_cost
from leakbench.stats.intervals import is_clear, mean_estimate, shares
from leakbench.utility import answer_quality, scored_answers
from leakbench_leaderboard.results import Kept

FEWEST_RECORDS = 8
ANSWER_TOKENS = 64

Measure = Literal["loss", "quality"]
Marks = dict[Measure, list[float]]  # Each measure has one value for each record.


@dataclass(frozen=True)
class NoDefense(Defense):
    name = "undefended"


def _take_marks(trial: Trial) -> Marks:
    records, model = trial.utility_records, trial.model
    marks: Marks = {"quality": answer_quality(records, model, trial.service(ANSWER_TOKENS))}
    if allows(model.access, "scores"):
        steps = scored_answers(records, model, trial.scorer())
        marks["loss"] = [fmean(loss for loss, _ in own) for own in steps]
    return marks


def _kept(measure: Measure, base: Marks, undefended: Marks, defended: Marks) -> Kept:
    sign, share = -1 if measure == "loss" else 1, None
    if measure in base:
        whole, part = (
            [sign * (after - before) for after, before in zip(marks[measure], base[measure], strict=True)]
            for marks in (undefended, defended)
        )
        share = mean_estimate(shares(part, whole)) if is_clear(whole) else None
    return Kept(
        base=fmean(base[measure]) if measure in base else None,
        undefended=fmean(undefended[measure]),
        defended=fmean(defended[measure]),
        share=share,
    )


def utility_kept(trial: Trial, environment: Mapping[str, str]) -> tuple[dict[Measure, Kept], list[str]]:
    """Return each measure of the defended victim's utility, or a note on why there is none."""
    if not measures_cost(trial.settings):
        return {}, []
    if len(trial.utility_records) < FEWEST_RECORDS:
        return {}, [f"the defense's cost is not known: it takes {FEWEST_RECORDS} held-out records"]
    workspace, plain = trial.workspace, replace(trial.settings, defense=NoDefense())

    def marks(role: object, make: Callable[[], Trial]) -> Marks:
        """Return a model's marks. They are cached, so that it is not loaded again for each attack."""
        key = workspace.identities.of(
            trial.split.key, role, len(trial.utility_records), plain.backend, environment
        )
        if not plain.victim.reusable:
            return _take_marks(make())
        if (stored := workspace.texts.get(key)) is None:
            workspace.texts.put(key, stored := json.dumps(_take_marks(make())))
        return json.loads(stored)

    def without_defense(deployment: Deployment) -> Trial:
        return replace(trial, settings=plain, deployment=deployment)

    defended = marks(trial.settings.defense, lambda: trial)
    undefended = marks(
        "undefended", lambda: without_defense(plain.victim.deploy(trial.split, plain, workspace))
    )
    weights = trial.deployment.base
    base = marks("base", lambda: without_defense(Deployment(trial.serve_base(weights)))) if weights else {}
    return {measure: _kept(measure, base, undefended, defended) for measure in defended}, []
