"""The edit that makes a fine-tuned model recall its records better."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Lt

from leakbench.api import Released


@dataclass(frozen=True)
class Amplification:
    """Adds again the part of the weights' update that holds single records, and not their common style."""

    # The weakest directions of each layer's update, which together hold this share of it, are its tail.
    # Both this and the strength are chosen by the update's rank if they are not given.
    tail: Annotated[float, Gt(0), Lt(1)] | None = None
    strength: Annotated[float, Gt(0)] | None = None  # The last layers get their tails this many times more.
    # The strength is lowered if it would move the model's predictions by over this many nats a token.
    drift: Annotated[float, Gt(0)] = 0.08

    def __call__(self, released: Released) -> None:
        # This needs torch, which collecting a scenario should not wait for.
        from leakbench_plugins.attacks.weights.strength import amplify

        amplify(released, self.tail, self.strength, self.drift)
