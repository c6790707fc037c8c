"""Describes the installed plugins and their parameters."""

import dataclasses
import inspect
import json
from collections.abc import Iterator
from typing import Any

from leakbench.identity import describe
from leakbench.plugins import KINDS, Attack, Plugin
from leakbench.registry import Registry


def about(plugin: type[Plugin]) -> str:
    """One line, for a listing or an editor."""
    line = (inspect.getdoc(plugin) or "").partition("\n")[0]
    if issubclass(plugin, Attack):
        line += f" Needs `{plugin.needs}` access{' and a base model' * plugin.needs_base}."
        line += f" For `goal: {plugin.goal}`." * bool(plugin.goal)
    return line


def _parameter(field: "dataclasses.Field[Any]") -> str:
    if "plugin" in field.metadata:
        return f"{field.name}: {field.metadata['plugin']}"
    if field.default_factory is not dataclasses.MISSING:
        return f"{field.name}: {json.dumps(describe(field.default_factory()))}"
    default = "(required)" if field.default is dataclasses.MISSING else json.dumps(describe(field.default))
    return f"{field.name}: {default}"


def catalogue_lines(registry: Registry) -> Iterator[str]:
    for kind, base in KINDS.items():
        yield f"{kind}s"
        for plugin in sorted(registry.all(base), key=lambda plugin: plugin.name):
            yield f"  {' or '.join([plugin.name, *plugin.aliases]):<18} {about(plugin)}"
            yield from (f"{'':<23}{_parameter(field)}" for field in dataclasses.fields(plugin))  # type: ignore[arg-type]
