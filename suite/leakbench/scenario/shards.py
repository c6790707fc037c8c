"""Divides cells among machines."""

import math
from collections.abc import Sequence

from leakbench.scenario.cells import Cell
from leakbench.store.identity import describe, digest


def _training(cell: Cell) -> str:
    """Equal for cells that train the same victim. Nothing is read, so every machine gets the same."""
    settings = cell.settings
    if not settings.victim.trains:
        return ""
    return digest(describe([settings.domain, settings.victim, settings.seed, settings.defense.on_weights]))


def shards(cells: Sequence[Cell], count: int) -> list[list[int]]:
    """The indices of each shard's cells. A victim's stay together, unless they are more than a fair share."""
    groups: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        groups.setdefault(_training(cell), []).append(index)
    untrained = groups.pop("", [])
    fair = math.ceil(len(cells) / count)
    parts = [group[start : start + fair] for group in groups.values() for start in range(0, len(group), fair)]
    made: list[list[int]] = [[] for _ in range(count)]
    for part in sorted(parts, key=len, reverse=True):
        min(made, key=len).extend(part)
    # The rest even the shards out, in runs, since neighbours share a model and its answers.
    sizes = list(map(len, made))
    for _ in untrained:
        sizes[sizes.index(min(sizes))] += 1
    rest = iter(untrained)
    for shard, size in zip(made, sizes, strict=True):
        shard += [next(rest) for _ in range(size - len(shard))]
    return made
