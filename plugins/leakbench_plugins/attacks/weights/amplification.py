"""The edit that makes a fine-tuned model recall its records better."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Lt

from leakbench.api import Released


@dataclass(frozen=True)
class Amplification:
    """Adds again the part of the weights' update that holds single records, and not their common style."""

    # The weakest directions of each layer's update, which together hold this share of it, are its tail.
    tail: Annotated[float, Gt(0), Lt(1)] = 0.15
    # The tails are added until the model's predictions on its own text move by this many nats a token.
    drift: Annotated[float, Gt(0)] = 0.07

    def __call__(self, released: Released) -> None:
        # This needs torch, which collecting a scenario should not wait for.
        from leakbench_plugins.attacks.weights.strength import amplify

        amplify(released, self.tail, self.drift)
