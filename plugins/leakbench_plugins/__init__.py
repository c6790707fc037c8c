"""Registers the built-in plugins through the hooks that any other package would use."""

import importlib
import pkgutil
from typing import Any

from leakbench import Attack, Backend, Defense, Domain, Goal, Metric, Plugin, Variant, Victim, hookimpl


def _named_classes(folder: str) -> list[Any]:
    """Return the plugin classes that define a `name` in the files of a folder.

    Adding a built-in plugin therefore takes only a new file.
    """
    package = importlib.import_module(f"{__name__}.{folder}")
    modules = [
        importlib.import_module(m.name)
        for m in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    return [
        cls
        for module in modules
        for cls in vars(module).values()
        if isinstance(cls, type) and issubclass(cls, Plugin) and cls.__module__ == module.__name__
        if "name" in vars(cls)
    ]


@hookimpl
def leakbench_attacks() -> list[type[Attack]]:
    return _named_classes("attacks")


@hookimpl
def leakbench_defenses() -> list[type[Defense]]:
    return _named_classes("defenses")


@hookimpl
def leakbench_goals() -> list[type[Goal]]:
    return _named_classes("goals")


@hookimpl
def leakbench_victims() -> list[type[Victim]]:
    return _named_classes("victims")


@hookimpl
def leakbench_variants() -> list[type[Variant]]:
    return _named_classes("variants")


@hookimpl
def leakbench_metrics() -> list[type[Metric]]:
    return _named_classes("metrics")


@hookimpl
def leakbench_domains() -> list[type[Domain]]:
    return _named_classes("domains")


@hookimpl
def leakbench_backends() -> list[type[Backend]]:
    return _named_classes("backends")
