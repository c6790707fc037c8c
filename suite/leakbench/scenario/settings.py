"""A scenario's keys, with their types and defaults."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from leakbench.errors import LeakbenchError
from leakbench.plugins import Attack, Backend, Check, Defense, Domain, Goal, Metric, Variant, Victim
from leakbench.queries import Access
from leakbench.sources import ModelSource
from leakbench.targets import Direction

Tier = Literal["quick", "cpu", "paper"]
Count = Annotated[int, Ge(1)]


def _check_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise LeakbenchError(f"not a regular expression: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One cell's settings. Earlier fields vary slowest, so that cells which share a victim run together."""

    domain: Domain
    victim: Victim
    seed: Annotated[int, Ge(0), Le(2**32 - 1)] = 0
    backend: Backend = field(metadata={"plugin": "local"})
    attacker_base: ModelSource | None = None
    targets: Count | Literal["all"] = 256
    goal: Goal = field(metadata={"plugin": "reconstruction"})
    type: Direction = "I-R"
    variant: Variant = field(metadata={"plugin": "full"})
    retention: Annotated[int, Gt(0), Le(100)] | None = 50
    max_new_tokens: Count | None = None
    access: Access | None = None
    budget: Count | None = None
    defense: Defense = field(metadata={"plugin": "off"})
    attack: Attack = field(metadata={"plugin": "auto"})
    utility_records: Annotated[int, Ge(0)] = 64  # held-out records on which a defense's cost is measured
    metrics: tuple[Metric, ...] = ()
    allow: tuple[str, ...] = ()
    patterns: tuple[Annotated[str, Check(_check_pattern)], ...] = ()
