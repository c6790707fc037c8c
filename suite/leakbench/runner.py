"""Measures one cell: deploys its victim, attacks it, and saves the result."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from leakbench.attacking import run_attack
from leakbench.bench import Bench
from leakbench.defense_cost import utility_kept
from leakbench.drawing import sample_of, victims_split
from leakbench.errors import LeakbenchError, NotApplicableError
from leakbench.evidence import write_page
from leakbench.models.served import Model
from leakbench.plugins import Attack
from leakbench.queries import Access, allows
from leakbench.recording import Recorder
from leakbench.records import Record
from leakbench.scenario.cells import Cell
from leakbench.scores import why_absent
from leakbench.targets import Attempt
from leakbench.trial import Trial
from leakbench.usefulness import unseen_records
from leakbench_leaderboard import results
from leakbench_leaderboard.results import Cost, Result

MOST_SILENT = 0.9

# Calls its argument once. pytest-benchmark's goes here.
Timer = Callable[[Callable[[], Any]], Any]


class Measurement:
    def __init__(self, cell: Cell, bench: Bench, root: Path) -> None:
        self.cell, self.bench = cell, bench
        self.records: Sequence[Record] = ()  # which a crash's message must not quote
        self._recorder = Recorder(cell, bench, root)
        self.file = self._recorder.file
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
        targets, limit = settings.goal.targets(trial)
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
        clues = [target.clue for target in targets]
        if settings.goal.attacks:
            answers, cost = timer(lambda: run_attack(clues, trial, base, saves))
            attempts = list(map(Attempt, targets, answers))
            _require_answers(attempts, trial)
        else:
            attempts, cost = [], timer(Cost)
        rows = settings.goal.rows(attempts, trial)
        write_page(self.page, self.cell.name, attempts, rows, trial)
        utility = utility_kept(trial, self._recorder.environment) if costs else {}
        result = self._recorder.result(trial, targets, rows, cost, utility)
        results.save(result, self.file)
        trial.model.finish()
        if saves:
            shutil.rmtree(saves, ignore_errors=True)
        return self._gateable(result)

    def _gateable(self, result: Result) -> Result:
        gated = {gate.metric for gate in self.cell.gates}
        for metric in self.cell.settings.metrics:
            if metric.name in gated and metric.name not in result.scores:
                raise NotApplicableError(f"{metric.name} cannot be gated here: {why_absent(metric)}")
        return result

    def _prepare(self) -> Trial:
        settings, bench = self.cell.settings, self.bench
        split = settings.goal.prepare(victims_split(settings, bench), settings, bench)
        sample = sample_of(split, settings, bench)
        self.records = sample.members + sample.held_out or split.members + split.held_out
        deployment = settings.victim.deploy(split, settings, bench)
        return Trial(settings, split, sample, deployment, bench, [*sample.notes, *deployment.notes])


def _attackers_base(trial: Trial) -> Model | None:
    settings, weights = trial.settings, trial.attackers_weights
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
