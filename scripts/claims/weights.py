"""Compares the attack with the weights with the others, on each victim and pooled."""

from collections.abc import Iterator
from itertools import product

from scripts.claims.comparisons import Line, ratio_columns
from scripts.claims.selection import Selection

HEADERS = ("Victims", "Attack", "Against", "Metric", "Gaps", "Ratio [95%]")
FULLY_TUNED = {
    "both fully tuned": ["weights-math", "weights-code"],
    "SmolLM2, math": ["weights-math"],
    "Pythia, code": ["weights-code"],
}
# Each is a list of rivals, with the metric on which they are compared.
BEAM = [("beam", "verbatim"), ("beam", "near_verbatim")]
BEAM_AND_DDE = [*BEAM, ("dde", "token"), ("dde", "bleu")]
WITHOUT_WEIGHTS = list(product(("beam", "vanilla"), ("verbatim", "near_verbatim", "token", "bleu")))


def weights_lines(results: Selection) -> Iterator[Line]:
    def lines(
        victims: str, ours: Selection, scenarios: list[str], rivals: list[tuple[str, str]]
    ) -> Iterator[Line]:
        for rival, metric in rivals:
            theirs = results.where(scenario=scenarios, attack=rival)
            if len(ours) == len(theirs) == len(scenarios):
                attack = next(iter(ours)).plugin("attack")
                yield [victims, attack, rival, *ratio_columns(ours, theirs, metric)]

    for victims, scenarios in FULLY_TUNED.items():
        yield from lines(
            victims, results.where(scenario=scenarios, attack="amplify"), scenarios, BEAM_AND_DDE
        )
    lora = ["weights-lora"]
    yield from lines("LoRA, code", results.where(scenario=lora, attack="amplify"), lora, BEAM)
    both = FULLY_TUNED["both fully tuned"]
    yield from lines(
        "both, with no weights", results.where(scenario=[f"{n}-api" for n in both]), both, WITHOUT_WEIGHTS
    )
