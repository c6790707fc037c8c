"""What goals and metrics are given to work with. Attacks never see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from leakbench.bench import Bench
from leakbench.errors import LeakbenchError
from leakbench.models.loading import Weights
from leakbench.models.served import Model
from leakbench.records import Record
from leakbench.scenario.settings import Settings
from leakbench.splits import Sample, Split
from leakbench.targets import Attempt, Row


class Deployment(NamedTuple):
    model: Model
    base: Weights | None = None
    template: str | None = None  # Jinja; the base is prompted as the victim is
    notes: tuple[str, ...] = ()


class Disclosure(NamedTuple):
    """A secret that came out, and the member that holds it."""

    secret: str
    record: Record
    attempt: Attempt


@dataclass
class Trial:
    settings: Settings
    split: Split
    sample: Sample
    deployment: Deployment
    bench: Bench
    notes: list[str] = field(default_factory=list)  # for the summary: counts and line numbers, never text
    limit: int = 0  # the most tokens in a guess
    untested: int = 0  # sampled members that the goal could not test
    disclosures: list[Disclosure] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.deployment.model

    def rows_by_record(self, attempts: Sequence[Attempt]) -> list[Row]:
        """Every metric, pooled over each record's turns, since those are not independent evidence."""
        turns: dict[tuple[Record, bool], list[int]] = {}
        for index, attempt in enumerate(attempts):
            turns.setdefault((attempt.target.record, attempt.target.member), []).append(index)
        pooled: list[dict[str, float]] = [{} for _ in turns]
        for metric in self.settings.metrics:
            values = metric.score(attempts, self)
            most = float("inf") if metric.scale == "count" else 1
            if len(values) != len(attempts) or not all(0 <= value <= most for value in values):
                raise LeakbenchError(
                    f"the metric {metric.name} must give each attempt a score from 0 to {most}"
                )
            for scores, indices in zip(pooled, turns.values(), strict=True):
                own = [float(values[index]) for index in indices]
                scores[metric.name] = {"hit": max(own), "count": sum(own)}.get(metric.scale, fmean(own))
        return [Row(*key, scores) for key, scores in zip(turns, pooled, strict=True)]
