"""The hooks. Each returns plugin classes, and is found through the `leakbench` entry point group."""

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
    """Ways to turn clues into guesses through an oracle."""


@hookspec
def leakbench_defenses() -> list[type[Defense]]:
    """Changes to a victim's data, training, logits or responses."""


@hookspec
def leakbench_goals() -> list[type[Goal]]:
    """What an attacker is after: the targets, their control and their scoring."""


@hookspec
def leakbench_victims() -> list[type[Victim]]:
    """Ways to get a model to attack."""


@hookspec
def leakbench_variants() -> list[type[Variant]]:
    """Ways to hide part of what the attacker knows."""


@hookspec
def leakbench_metrics() -> list[type[Metric]]:
    """Scores of guesses against the truth."""


@hookspec
def leakbench_domains() -> list[type[Domain]]:
    """Sources of records."""


@hookspec
def leakbench_backends() -> list[type[Backend]]:
    """Ways to run a model's weights."""
