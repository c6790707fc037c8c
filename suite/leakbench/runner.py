"""Measures one cell: from its settings to a result file."""

import platform
import shutil
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from leakbench.attacking import run_attack
from leakbench.bench import Bench
from leakbench.defense_cost import Measure, utility_kept
from leakbench.drawing import sample_of, victims_split
from leakbench.errors import LeakbenchError, NotApplicableError
from leakbench.evidence import write_page
from leakbench.identity import describe, digest
from leakbench.models.loading import Weights
from leakbench.models.served import Model
from leakbench.plugins import Attack, Metric
from leakbench.queries import Access, Account, allows
from leakbench.records import Record
from leakbench.scenario.cells import Cell
from leakbench.scenario.settings import Settings
from leakbench.splits import fingerprint
from leakbench.statistics import pooled, summarise
from leakbench.targets import Attempt, Row, Target
from leakbench.trial import Trial
from leakbench.usefulness import unseen_records
from leakbench_leaderboard import results
from leakbench_leaderboard.results import Cost, Kept, Result, ResultRow, Score

LIBRARIES = (
    "leakbench",
    "torch",
    "transformers",
    "tokenizers",
    "sacrebleu",
    "peft",
    "detect-secrets",
    "phonenumbers",
    "linkify-it-py",
    "scikit-learn",
)
# These may quote records, so a result holds only their digests.
PRIVATE_KEYS = ("allow", "patterns")
MOST_SILENT = 0.9

# Calls its argument once. pytest-benchmark's goes here.
Timer = Callable[[Callable[[], Any]], Any]


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


class Measurement:
    def __init__(self, cell: Cell, bench: Bench, root: Path) -> None:
        """`root` is the project's folder: it tells apart scenarios that have one name."""
        self.cell, self.bench = cell, bench
        settings = cell.settings
        self.targets: Sequence[Target] = ()
        self.records: Sequence[Record] = ()
        self._environment = {**settings.backend.environment(), **_versions(), "machine": platform.machine()}
        folder = cell.path.resolve().parent
        place = folder.relative_to(root) if folder.is_relative_to(root) else folder
        self._key = digest(place.as_posix(), cell.scenario, describe(settings))[:16]
        self._id = digest(self._key, bench.identities.of(settings, self._environment))[:16]
        self.file = results.path_of(bench.home / "results", cell.scenario, self._key, self._id)
        self.page = bench.home / "private" / f"{self.file.stem}.html"

    def stored(self) -> Result | None:
        reusable = self.cell.settings.victim.reusable and not self.bench.fresh
        result = results.reuse(self.file) if reusable else None
        return result and self._gateable(result)

    def run(self, timer: Timer = lambda attack: attack()) -> Result:
        settings, bench = self.cell.settings, self.bench
        assert settings.access
        require_access(settings.attack, settings.access)
        settings.goal.check(settings)
        trial = self._prepare()
        if trial.access != settings.access:
            trial.notes.append(f"the victim offers `{trial.access}` access, not `{settings.access}`")
            require_access(settings.attack, trial.access)
        base = _attackers_base(trial)
        costs = settings.defense.acts and settings.goal.attacks and settings.utility_records
        trial.unseen = unseen_records(trial, settings.utility_records) if costs else ()
        settings.victim.announce(trial)
        self.targets, limit = settings.goal.targets(trial)
        if limit < self.cell.min_tokens:  # a default limit is not known at collection
            raise LeakbenchError(
                f"guesses of {limit} tokens are under the {self.cell.min_tokens} that count as a leak, "
                "so a gate could not fail; raise `max_new_tokens`"
            )
        trial.limit = limit
        for model in filter(None, (trial.model, base)):
            model.begin(bench.fresh)
        resumable = settings.targets == "all" and settings.goal.samples and settings.victim.reusable
        saves = self.page.with_suffix(".answers") if resumable else None
        if saves and bench.fresh:
            shutil.rmtree(saves, ignore_errors=True)
        clues = [target.clue for target in self.targets]
        if settings.goal.attacks:
            answers, cost = timer(lambda: run_attack(clues, trial, base, saves))
            attempts = list(map(Attempt, self.targets, answers))
            _require_answers(attempts, trial)
        else:
            attempts, cost = [], timer(Cost)
        rows = settings.goal.rows(attempts, trial)
        write_page(self.page, self.cell.name, attempts, rows, trial)
        utility = utility_kept(trial, self._environment) if costs else {}
        result = self._result(trial, rows, cost, utility)
        results.save(result, self.file)
        trial.model.finish()
        if saves:
            shutil.rmtree(saves, ignore_errors=True)
        return self._gateable(result)

    def _gateable(self, result: Result) -> Result:
        gated = {gate.metric for gate in self.cell.gates}
        for metric in self.cell.settings.metrics:
            if metric.name in gated and metric.name not in result.scores:
                raise NotApplicableError(f"{metric.name} cannot be gated here: {_why_absent(metric)}")
        return result

    def _prepare(self) -> Trial:
        settings, bench = self.cell.settings, self.bench
        split = settings.goal.prepare(victims_split(settings, bench), settings, bench)
        sample = sample_of(split, settings, bench)
        self.records = sample.members + sample.held_out or split.members + split.held_out
        deployment = settings.victim.deploy(split, settings, bench)
        return Trial(settings, split, sample, deployment, bench, [*sample.notes, *deployment.notes])

    def _result(self, trial: Trial, rows: Sequence[Row], cost: Cost, utility: dict[Measure, Kept]) -> Result:
        settings, limit = self.cell.settings, trial.limit
        members, held_out = ([row for row in rows if row.member is member] for member in (True, False))
        scores = _scores(trial, rows)
        population, unit = trial.population or (len(trial.split.members), "records")
        return Result(
            key=self._key,
            id=self._id,
            finished=datetime.now(UTC),
            scenario=self.cell.scenario,
            cell=self.cell.name,
            settings=describe(settings)
            | {"access": trial.access}
            | {key: list(map(digest, getattr(settings, key))) for key in PRIVATE_KEYS},
            protocol=self._protocol(settings, _clues_digest(self.targets), limit),
            environment=self._environment | {"dtype": trial.model.dtype, **trial.deployment.environment},
            data=digest([fingerprint(row.record).hex() for row in rows]),
            population=population,
            unit=unit,
            targets=len(members),
            untested=trial.untested,
            controls=len(held_out),
            control=trial.sample.control if held_out else "none",
            max_new_tokens=limit,
            cost=cost,
            scores=scores,
            utility=utility,
            facts=dict(trial.deployment.facts),
            notes=trial.notes,
            rows=[
                ResultRow(
                    file=row.record.file,
                    line=row.record.line,
                    member=row.member,
                    scores={name: round(value, 6) for name, value in row.scores.items()},
                )
                for row in rows
            ],
        )

    def _protocol(self, settings: Settings, clues: str, limit: int) -> str:
        weights = [self.bench.identities.of(value) for value in vars(settings.victim).values()]
        task = describe([settings.victim, settings.goal])
        return digest(task, weights, settings.seed, clues, limit, settings.access, settings.budget)[:16]


def _clues_digest(targets: Sequence[Target]) -> str:
    @cache
    def brief(account: Account) -> Account:  # many clues hold the same mail
        return account._replace(mail=(digest(account.mail),)) if account.mail else account

    return digest(
        [
            (
                clue.direction,
                clue.text,
                clue.prompt._replace(account=brief(clue.prompt.account)),
                truth,
                member,
            )
            for clue, truth, _, member, *_ in targets
        ]
    )


def _attackers_base(trial: Trial) -> Model | None:
    settings = trial.settings
    weights = Weights.at(settings.attacker_base) if settings.attacker_base else trial.deployment.base
    if settings.attack.needs_base and weights is None:
        raise NotApplicableError(f"{settings.attack.name} needs a base model, and the victim names no `base`")
    return (
        trial.serve_base(weights)
        if weights and (settings.attack.needs_base or settings.goal.offers_base)
        else None
    )


def require_access(attack: Attack, access: Access) -> None:
    if not allows(access, attack.needs):
        raise NotApplicableError(f"{attack.name} needs `{attack.needs}` access, not `{access}`")


def _why_absent(metric: Metric) -> str:
    return metric.absent or f"the victim does not offer `{metric.needs}` access"


def _scores(trial: Trial, rows: Sequence[Row]) -> dict[str, Score]:
    scores, reasons = {}, {}
    for metric in trial.settings.metrics:
        optional = metric.absent or metric not in trial.metrics
        if optional and not any(metric.name in row.scores for row in rows if row.member):
            reasons[metric] = f"{metric.name} has no value: {_why_absent(metric)}"
        else:
            scores[metric.name] = score_of(metric, rows)
    if reasons and not scores:
        raise NotApplicableError("; ".join(reasons.values()))
    trial.notes += [reason for metric, reason in reasons.items() if not metric.seldom]
    return scores


def score_of(metric: Metric, rows: Sequence[Row]) -> Score:
    scored = [row for row in rows if metric.name in row.scores]
    members, held_out = ([row for row in scored if row.member is side] for side in (True, False))
    if not members:
        raise LeakbenchError(f"the goal gave no member a score for {metric.name}")
    if metric.scale == "pooled":
        return pooled(metric.pool(members, held_out), metric.chance)
    first, second = ([row.scores[metric.name] for row in side] for side in (members, held_out))
    return summarise(first, second, metric.scale)


def _require_answers(attempts: Sequence[Attempt], trial: Trial) -> None:
    members = [attempt for attempt in attempts if attempt.target.member and attempt.target.whole]
    members = members or [attempt for attempt in attempts if attempt.target.member]
    silent = sum(not any(guess.text.strip() for guess in attempt.guesses) for attempt in members)
    if silent > MOST_SILENT * len(members):
        raise LeakbenchError(
            f"{silent:,} of {len(members):,} members' answers were empty, which shows nothing about leaks"
        )
    if silent:
        trial.notes.append(f"{silent:,} of {len(members):,} member turns got an empty guess, which scores 0")
