"""Turns a result's settings into a cell that is safe to run on this machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from leakbench.api.registry import Registry
from leakbench.common.errors import LeakbenchError
from leakbench.run.recording import PRIVATE_KEYS
from leakbench.scenario.cells import SUFFIX, Cell, read_scenario
from leakbench.scenario.nodes import MAX_BYTES, parse, plain
from leakbench.store.identity import describe, digest
from leakbench_leaderboard.results import Result

_ADDRESS = re.compile(r"\s*(?!hf://)[a-z][a-z0-9+.-]*://", re.IGNORECASE)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


class Resolver:
    """Rebuilds cells from results.

    A result holds paths as its scenario wrote them, and `allow` and `patterns` only as digests. Both are
    looked for beside the scenario of that name under `folder`, and then in `folder` itself.
    """

    def __init__(self, folder: Path, registry: Registry) -> None:
        self._folder, self._registry = folder, registry
        self._scenarios: dict[str, list[Path]] = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in filter(lambda name: name.endswith(SUFFIX), names):
                self._scenarios.setdefault(name.removesuffix(SUFFIX), []).append(Path(parent, name))

    def cell(self, result: Result) -> Cell:
        """Return the cell that a result describes, without contacting anything or loading a model."""
        if any(isinstance(leaf, str) and _ADDRESS.match(leaf) for leaf in _leaves(result.settings)):
            raise LeakbenchError("its settings hold a URL, and no address from a result file is contacted")
        errors = []
        for scenario in [*self._scenarios.get(result.scenario, []), None]:
            try:
                return self._beside(scenario, result)
            except LeakbenchError as error:
                errors.append(error)
        raise errors[0]

    def _beside(self, scenario: Path | None, result: Result) -> Cell:
        keys = result.settings | {key: self._private(scenario, key, result) for key in PRIVATE_KEYS}
        path = (scenario.parent if scenario else self._folder) / "its settings"
        content = yaml.safe_dump(keys, sort_keys=False).encode()
        cell, *others = read_scenario(path, self._registry, content=content).cells
        if others or not keys.keys() <= describe(cell.settings).keys():
            raise LeakbenchError("its settings are not those of one cell")
        victim = cell.settings.victim
        # An address need not look like a URL, so only victims that are known to run here are let through.
        if not (victim.trains or vars(type(victim)).get("local")):
            raise LeakbenchError(
                f"the victim {victim.name} is not trained or loaded here, so it is not contacted"
            )
        return cell

    def _private(self, scenario: Path | None, key: str, result: Result) -> list[str]:
        wanted = list(_leaves(result.settings.get(key, [])))
        texts = {}
        if scenario and wanted:
            with scenario.open("rb") as file:
                written = plain(parse(file.read(MAX_BYTES + 1), scenario))
            texts = {digest(text): text for text in _leaves(written)}
        if not all(each in texts for each in wanted):
            raise LeakbenchError(
                f"it holds `{key}` as digests, and no {result.scenario}{SUFFIX} "
                f"under {self._folder} has the text"
            )
        return [texts[each] for each in wanted]
