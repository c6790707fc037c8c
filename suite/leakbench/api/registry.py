"""Finds plugins by kind and name."""

import importlib.util
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from leakbench.api import hookspecs
from leakbench.api.cell import Goal, Metric, Trial
from leakbench.api.goal_metric import GoalMetric
from leakbench.api.hookspecs import KINDS
from leakbench.common.errors import InputError, LeakbenchError
from leakbench.common.plugin import Plugin
from leakbench.common.targets import Attempt


def load_module(path: Path) -> ModuleType:
    """Import a file such as a `conftest.py`, which may import from its own folder as under pytest."""
    path = path.resolve()
    spec = importlib.util.spec_from_file_location(f"{path.stem} in {path.parent}".replace(".", "_"), path)
    if not (spec and spec.loader):
        raise InputError(path, None, "not a Python file")
    if spec.name not in sys.modules:
        sys.path.append(str(path.parent))
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules[spec.name]


def _declared_metrics(goals: Iterable[type[Goal]]) -> Iterator[type[Metric]]:
    """Make a metric plugin of each score that the goals declare, so that scenarios name it like any other."""
    owners: dict[GoalMetric, list[type[Goal]]] = {}
    for goal in goals:
        for declared in goal.metrics:
            owners.setdefault(declared, []).append(goal)
    for declared, own in owners.items():
        traits = {name: value for name, value in vars(declared).items() if name not in ("about", "pool")}
        traits |= {"goals": tuple(goal.name for goal in own), "__doc__": declared.about}
        if declared.pool:
            traits["pool"] = staticmethod(declared.pool)
        yield dataclass(frozen=True)(type(declared.name, (_FromGoal,), traits | {"__module__": __name__}))


class _FromGoal(Metric):
    def score(self, attempts: Sequence[Attempt], trial: Trial) -> list[None]:
        """No attempt has a score of its own, because the goal scores its rows."""
        return [None] * len(attempts)


class Registry:
    """The installed plugins, and those of any `modules` with hook implementations."""

    def __init__(self, modules: Iterable[object] = ()) -> None:
        manager = pluggy.PluginManager("leakbench")
        manager.add_hookspecs(hookspecs)
        manager.load_setuptools_entrypoints("leakbench")
        for number, module in enumerate(modules):
            if not manager.is_registered(module):
                manager.register(module, name=f"{getattr(module, '__name__', 'module')}#{number}")
        try:
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise LeakbenchError(str(error)) from None
        self.classes: dict[type[Plugin], dict[str, type[Plugin]]] = {base: {} for base in KINDS.values()}
        for kind, base in KINDS.items():
            for classes in reversed(getattr(manager.hook, f"leakbench_{kind}s")()):
                for plugin in classes:
                    self._add(base, plugin)
        for metric in _declared_metrics(self.all(Goal)):
            self._add(Metric, metric)

    def _add(self, base: type[Plugin], plugin: type[Plugin]) -> None:
        frozen = getattr(getattr(plugin, "__dict__", {}).get("__dataclass_params__"), "frozen", False)
        if not (frozen and issubclass(plugin, base) and hasattr(plugin, "name")):
            raise LeakbenchError(
                f"{plugin!r} must be a subclass of {base.__name__} with @dataclass(frozen=True) and a `name`"
            )
        for name in (plugin.name, *plugin.aliases):
            other = self.classes[base].setdefault(name, plugin)
            if other is not plugin:
                raise LeakbenchError(f"two plugins are named {name!r}: {other!r} and {plugin!r}")

    def all(self, base: type[Plugin]) -> list[Any]:
        return list(dict.fromkeys(self.classes[base].values()))

    def default(self, base: type[Plugin]) -> str:
        """Return the name of the plugin that a scenario gets when it names none of this kind."""
        # A subclass of the default plugin does not inherit its place.
        names = [plugin.name for plugin in self.all(base) if vars(plugin).get("is_default")]
        if len(names) != 1:
            raise LeakbenchError(f"exactly one {base.__name__} must set `is_default`, and these do: {names}")
        return names[0]

    def applies(self, metric: Metric, goal: Goal) -> bool:
        return goal.name in (metric.goals or (self.default(Goal),))
