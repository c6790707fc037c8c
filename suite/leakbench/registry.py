"""Finds plugins by kind and name."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import pluggy

from leakbench import hookspecs
from leakbench.errors import InputError, LeakbenchError
from leakbench.plugins import KINDS, Plugin


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    if not choices:
        return f"unknown {what} {name!r}; there are none"
    folded = {choice.lower(): choice for choice in choices}
    nearest = folded[difflib.get_close_matches(name.lower(), folded, n=1, cutoff=0)[0]]
    return f"unknown {what} {name!r}; did you mean {nearest!r}? Choices: {', '.join(choices)}"


def load_module(path: Path) -> ModuleType:
    """Runs a file such as a `conftest.py`, which may import from its own folder as it does under pytest."""
    path = path.resolve()
    spec = importlib.util.spec_from_file_location(f"{path.stem} in {path.parent}".replace(".", "_"), path)
    if not (spec and spec.loader):
        raise InputError(path, None, "not a Python file")
    if spec.name not in sys.modules:
        sys.path.append(str(path.parent))
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules[spec.name]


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

    def all(self, base: type[Plugin]) -> list[type[Plugin]]:
        return list(dict.fromkeys(self.classes[base].values()))
