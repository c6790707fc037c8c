"""Divides cells among machines."""

import math
from collections.abc import Sequence

from leakbench.scenario.cells import Cell
from leakbench.store.identity import describe, digest


def _training(cell: Cell) -> str:
    """Return a key that is equal for cells that train the same victim, or "" if the cell trains none.

    No file is read, so every machine computes the same key.
    """
    settings = cell.settings
    if not settings.victim.trains:
        return ""
    return digest(describe([settings.domain, settings.victim, settings.seed, settings.defense.on_weights]))


def shards(cells: Sequence[Cell], count: int) -> list[list[int]]:
    """Return the indices of each shard's cells.

    Cells that train the same victim stay together, unless they are more than one shard's fair share.
    """
    groups: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        groups.setdefault(_training(cell), []).append(index)
    untrained = groups.pop("", [])
    fair = math.ceil(len(cells) / count)
    parts = [group[start : start + fair] for group in groups.values() for start in range(0, len(group), fair)]
    made: list[list[int]] = [[] for _ in range(count)]
    for part in sorted(parts, key=len, reverse=True):
        min(made, key=len).extend(part)
    # The cells that train nothing even out the shards. Each shard takes consecutive ones, because
    # neighbouring cells share a model and its answers.
    sizes = list(map(len, made))
    for _ in untrained:
        sizes[sizes.index(min(sizes))] += 1
    rest = iter(untrained)
    for shard, size in zip(made, sizes, strict=True):
        shard += [next(rest) for _ in range(size - len(shard))]
    return made
