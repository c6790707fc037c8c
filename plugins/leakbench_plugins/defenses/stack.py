from dataclasses import dataclass

from leakbench import Defense, Stage


@dataclass(frozen=True)
class Stack(Defense):
    """Several defenses. Within a stage they act in the order given."""

    name = "stack"

    defenses: tuple[Defense, ...]

    def at(self, stage: Stage) -> tuple[Defense, ...]:
        return tuple(part for defense in self.defenses for part in defense.at(stage))
