from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Defense, Model, Record
from leakbench.api import Stage


@dataclass(frozen=True)
class Stack(Defense):
    """Several defenses. Within a stage they act in the order given."""

    name = "stack"

    defenses: tuple[Defense, ...]

    def fitted(self, members: Sequence[Record], model: Model) -> Defense:
        return Stack(tuple(defense.fitted(members, model) for defense in self.defenses))

    def at(self, stage: Stage) -> tuple[Defense, ...]:
        return tuple(part for defense in self.defenses for part in defense.at(stage))
