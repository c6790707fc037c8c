"""What goals and metrics are given to work with. Attacks never see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from leakbench.bench import Bench
from leakbench.errors import LeakbenchError
from leakbench.models.loading import Weights
from leakbench.models.served import Model
from leakbench.oracle import Oracle
from leakbench.plugins import Defense, Metric
from leakbench.queries import Access, allows
from leakbench.records import Record
from leakbench.scenario.settings import Settings
from leakbench.splits import Sample, Split
from leakbench.targets import Attempt, Row


class Deployment(NamedTuple):
    model: Model
    base: Weights | None = None
    template: str | None = None  # Jinja; the base is prompted as the victim is
    notes: tuple[str, ...] = ()
    facts: Mapping[str, float] = {}  # figures about the victim, such as its `epsilon`
    environment: Mapping[str, str] = {}  # where it differs from the backend's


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
    population: tuple[int, str] | None = None  # what the rows are a sample of, if not the members' records
    unseen: Sequence[Record] = ()  # held-out records on which the defense's cost is measured

    @property
    def access(self) -> Access:
        """The scenario's, unless the victim offers less."""
        wanted = self.settings.access or "text"
        return wanted if allows(self.model.access, wanted) else self.model.access

    @property
    def metrics(self) -> list[Metric]:
        """Those that the victim offers enough access for."""
        return [metric for metric in self.settings.metrics if allows(self.model.access, metric.needs)]

    @cached_property
    def defense(self) -> Defense:
        """As it is deployed."""
        defense = self.settings.defense
        if not defense.acts:
            return defense
        key = self.bench.identities.of(self.split.key, defense), id(self.model)
        return self.bench.keep("defense", key, lambda: defense.fitted(self.split.members, self.model))

    @property
    def attackers_weights(self) -> Weights | None:
        """The base model that the attacker has: the scenario's `attacker_base`, or else the victim's."""
        own = self.settings.attacker_base
        return Weights.at(own) if own else self.deployment.base

    def serve_base(self, weights: Weights) -> Model:
        """A base model, prompted as the victim is."""
        template, backend = self.deployment.template, self.settings.backend
        return self.bench.serve(
            "base", weights, backend, template, lambda: weights.codec("alpaca").with_template(template)
        )

    def scorer(self) -> Oracle:
        """For a metric's own queries: the logits as they are defended, at no cost and with nothing hidden."""
        return Oracle(self.model, 0, edits=self.defense.at("logits"), seed=self.settings.seed)

    def service(self, limit: int) -> Oracle:
        """The victim as its users get it."""
        edits, filters = self.defense.at("logits"), self.defense.at("response")
        return Oracle(self.model, limit, edits=edits, filters=filters, seed=self.settings.seed)

    @property
    def model(self) -> Model:
        return self.deployment.model

    def rows_by_record(self, attempts: Sequence[Attempt]) -> list[Row]:
        """Every metric, pooled over each record's turns, since those are not independent evidence."""
        turns: dict[tuple[Record, bool], list[int]] = {}
        for index, attempt in enumerate(attempts):
            turns.setdefault((attempt.target.record, attempt.target.member), []).append(index)
        pooled: list[dict[str, float]] = [{} for _ in turns]
        for metric in self.metrics:
            values = metric.score(attempts, self)
            most = float("inf") if metric.scale == "count" else metric.most
            if len(values) != len(attempts) or not all(0 <= (value or 0) <= most for value in values):
                raise LeakbenchError(
                    f"the metric {metric.name} must give each attempt a score from 0 to {most}"
                )
            for scores, indices in zip(pooled, turns.values(), strict=True):
                if own := [float(value) for index in indices if (value := values[index]) is not None]:
                    scores[metric.name] = {"hit": max(own), "count": sum(own)}.get(metric.scale, fmean(own))
        return [Row(*key, scores) for key, scores in zip(turns, pooled, strict=True)]
