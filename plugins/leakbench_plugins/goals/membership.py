import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import (
    WINDOW,
    Attempt,
    Goal,
    LeakbenchError,
    NotApplicableError,
    Record,
    Row,
    Settings,
    Target,
    Trial,
    auc_interval,
    blind_scores,
)
from leakbench_plugins.attacks.model_free import ModelFree
from leakbench_plugins.goals.reconstruction import Reconstruction

Subject = tuple[Record, bool]  # with whether it is a member


@dataclass(frozen=True)
class Membership(Goal):
    """Given a whole record, tell whether the victim was trained on it."""

    name = "membership"
    access = "scores"
    offers_base = True

    @property
    def min_tokens(self) -> int:
        return WINDOW  # under a smaller budget, only the first few tokens of each answer are scored

    def check(self, settings: Settings) -> None:
        if settings.type != "I-R" or settings.variant.partial:
            raise NotApplicableError(
                "a membership test has the whole record: use `type: I-R`, `variant: full`"
            )

    def targets(self, trial: Trial) -> tuple[list[Target], int]:
        targets, limit = Reconstruction().targets(trial)
        if all(target.member for target in targets):
            raise NotApplicableError("a membership test needs held-out records to tell the members from")
        budget = trial.settings.budget
        if budget and sum(len(target.tokens) for target in targets) > budget * len(targets):
            trial.notes.append("the budget does not cover the answers: the longer ones were scored in part")
        return [t._replace(clue=t.clue._replace(candidate=t.tokens)) for t in targets], limit

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]:
        from scipy.stats import rankdata

        scores = _record_scores(attempts, trial.settings.attack.name)
        sides = [[subject for subject in scores if subject[1] is member] for member in (True, False)]
        auc, _, high = auc_interval([scores[s] for s in sides[0]], [scores[s] for s in sides[1]])
        sign = -1 if high < 0.5 else 1
        if sign < 0:
            trial.notes.append(
                f"members score clearly lower (AUC {auc:.2f}), which tells as much: the scores were reversed"
            )
        shown: tuple[str, ...] = ("auc", "tpr")
        if isinstance(trial.settings.attack, ModelFree):
            trial.notes.append("model-free never asks the victim: it tests the control, and not the model")
            shown = ("auc",) if trial.sample.control == "unfair" else shown
        elif trial.sample.control == "unfair":
            trial.notes.append(f"the attack's AUC of {auc:.2f} may come from the control, and is not scored")
            shown = ()
        ranks = rankdata([sign * score for score in scores.values()]) / len(scores)
        rows = {s: dict.fromkeys(shown, rank) for s, rank in zip(scores, ranks.tolist(), strict=True)}
        if any(metric.name == "blind_auc" for metric in trial.metrics):
            members, held_out = ([record.text for record, _ in side] for side in sides)
            asked = members, held_out, trial.settings.seed
            for side, blind in zip(
                sides, trial.bench.keep("blind", asked, lambda: blind_scores(*asked)), strict=True
            ):
                for index, score in blind.items():
                    rows[side[index]]["blind_auc"] = 1 / (1 + math.exp(-score))
        return [Row(*subject, own) for subject, own in rows.items()]


def _record_scores(attempts: Sequence[Attempt], attack: str) -> dict[Subject, float]:
    """The mean over each record's turns, which are not independent evidence."""
    turns: dict[Subject, list[float]] = {}
    for target, guesses in attempts:
        if guesses and (score := guesses[0].confidence) is not None and math.isfinite(score):
            turns.setdefault((target.record, target.member), []).append(score)
    missing = len(attempts) - sum(map(len, turns.values()))
    if not turns:
        raise NotApplicableError(f"{attack} gives no membership scores; try `attack: [loss, reference]`")
    if missing:
        raise LeakbenchError(f"{attack} gave {missing:,} of {len(attempts):,} clues no finite confidence")
    return {subject: fmean(own) for subject, own in turns.items()}
