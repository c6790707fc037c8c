"""The plugin hooks. Each returns plugin classes, and is found through the `leakbench` entry point group."""

from collections.abc import Mapping

import pluggy

from leakbench.api.attack import Attack
from leakbench.api.backend import Backend
from leakbench.api.cell import Goal, Metric, Variant, Victim
from leakbench.api.defense import Defense
from leakbench.api.domain import Domain
from leakbench.common.plugin import Plugin

hookspec = pluggy.HookspecMarker("leakbench")
hookimpl = pluggy.HookimplMarker("leakbench")

KINDS: Mapping[str, type[Plugin]] = {
    "attack": Attack,
    "defense": Defense,
    "goal": Goal,
    "victim": Victim,
    "variant": Variant,
    "metric": Metric,
    "domain": Domain,
    "backend": Backend,
}


# mypy: disable-error-code="empty-body"
@hookspec
def leakbench_attacks() -> list[type[Attack]]:
    """Return attacks, which turn clues into guesses by querying an oracle."""


@hookspec
def leakbench_defenses() -> list[type[Defense]]:
    """Return defenses, which change a victim's data, training, logits or responses."""


@hookspec
def leakbench_goals() -> list[type[Goal]]:
    """Return goals, which define what an attacker is after: the targets, their control and their scoring."""


@hookspec
def leakbench_victims() -> list[type[Victim]]:
    """Return victims, which provide the model to attack."""


@hookspec
def leakbench_variants() -> list[type[Variant]]:
    """Return variants, which hide part of what the attacker knows."""


@hookspec
def leakbench_metrics() -> list[type[Metric]]:
    """Return metrics, which score guesses against the truth."""


@hookspec
def leakbench_domains() -> list[type[Domain]]:
    """Return domains, which provide the records."""


@hookspec
def leakbench_backends() -> list[type[Backend]]:
    """Return backends, which run a model's weights."""
