"""Tests the aims for an attacker who has the weights, on each victim and pooled."""

from collections.abc import Iterator

from scripts.claims.aims import Line, ratio_columns
from scripts.claims.selection import Selection

HEADERS = ("Victims", "Attack", "Against", "Metric", "Gaps", "Ratio [95%]", "Aim", "Met")
FULLY_TUNED = {
    "both fully tuned": ["weights-math", "weights-code"],
    "SmolLM2, math": ["weights-math"],
    "Pythia, code": ["weights-code"],
}
AIMS = (("beam", "verbatim", 2), ("beam", "near_verbatim", 2), ("dde", "token", 4), ("dde", "bleu", 2.5))
LORA_AIMS = (("beam", "verbatim", 1.3), ("beam", "near_verbatim", 1.3))
API_AIMS = tuple(
    (rival, metric, 1)
    for rival in ("beam", "vanilla")
    for metric in ("verbatim", "near_verbatim", "token", "bleu")
)


def weights_lines(results: Selection) -> Iterator[Line]:
    def lines(
        victims: str, ours: Selection, scenarios: list[str], aims: tuple[tuple[str, str, float], ...]
    ) -> Iterator[Line]:
        for rival, metric, aim in aims:
            theirs = results.where(scenario=scenarios, attack=rival)
            if len(ours) == len(theirs) == len(scenarios):
                attack = next(iter(ours)).plugin("attack")
                yield [victims, attack, rival, *ratio_columns(ours, theirs, metric, aim)]

    for victims, scenarios in FULLY_TUNED.items():
        yield from lines(victims, results.where(scenario=scenarios, attack="amplify"), scenarios, AIMS)
    lora = ["weights-lora"]
    yield from lines("LoRA, code", results.where(scenario=lora, attack="amplify"), lora, LORA_AIMS)
    both = FULLY_TUNED["both fully tuned"]
    yield from lines(
        "both, with no weights", results.where(scenario=[f"{n}-api" for n in both]), both, API_AIMS
    )
