"""Tests the claims of "Differentiation-Based Extraction of Proprietary Data from Fine-Tuned LLMs"."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

from leakbench_leaderboard.results import Estimate
from scripts.claims.paired import difference, resampled
from scripts.claims.selection import Selection
from scripts.claims.verdicts import POSITIVE, Test, at_least, shown, within

HEADERS = ("Claim", "Paper", "Members [95%]", "Gap [95%]", "Verdict")
ATTACKS: dict[str, dict[str, Any]] = {
    "Vanilla": {"attack": "vanilla", "attack_temperature": 0},
    "Vanilla, sampled": {"attack": "vanilla", "attack_temperature": 0.8},
    "DSR": {"attack": "dsr"},
    "DDE": {"attack": "dde"},
}
TABLE_6 = ("bleu", "embed")
NOT_RUN = ["", "", "not run"]

Line = list[str]


def _compare(
    first: Selection,
    second: Selection,
    test: Test = POSITIVE,
    metrics: Sequence[str] = ("bleu",),
    relative: bool = False,
) -> Line:
    # With cells missing on one side, the two would be averages over different conditions.
    found = difference(first, second, metrics, relative) if len(first) == len(second) else None
    if found is None:
        return NOT_RUN
    return [shown(found.members, "+.1%" if relative else "+.3f"), shown(found.gap), test(found.members)]


def grid(results: Selection) -> Selection:
    return results.where(scenario=["table6-full", "table6-partial"], victim_keep="last")


def _reconstruction(results: Selection) -> Iterator[Line]:
    cells, kept = grid(results), results.where(scenario="table6-full", victim_keep="best")
    for name, size in (("Vanilla", 0.0996), ("Vanilla, sampled", 0.0996), ("DSR", 0.0573)):
        for victim, part in (("", cells), (", on the victim kept by the paper's rule", kept)):
            if name == "Vanilla, sampled":  # It is run on the Full column only.
                part = part.where(variant="full")
            sides = part.where(attack="dde"), part.where(**ATTACKS[name])
            yield [
                f"DDE beats {name}{victim}",
                f"{size:+.2%}",
                *_compare(*sides, at_least(size), TABLE_6, True),
            ]
    costs = [
        [r.cost.tokens + r.cost.base_tokens for r in cells.where(attack=name)] for name in ("dsr", "dde")
    ]
    line = NOT_RUN
    if len(costs[0]) == len(costs[1]) > 1:
        ratio = resampled(lambda mean: mean[..., 0] / mean[..., 1], np.array(costs).T)
        line = [shown(ratio, ".2f"), "", at_least(6.4, none=1)(ratio)]
    yield ["DSR costs more than DDE (tokens of both models; interval over cells)", "6.4x", *line]
    forward, backward = (cells.where(type=direction) for direction in ("I-R", "R-I"))
    yield ["R-I is harder than I-R (BLEU, I-R less R-I)", "harder", *_compare(forward, backward)]
    more, less = ([side.where(retention=rate) for side in (forward, backward)] for rate in (75, 25))
    yield ["I-R leaks more at 75% retention than at 25%", "rises", *_compare(more[0], less[0])]
    yield [
        "R-I rises less than I-R (half the difference)",
        "less",
        *_compare(more[0] + less[1], less[0] + more[1]),
    ]
    for other in ("pwp", "ssp"):
        sides = cells.where(variant="psp"), cells.where(variant=other)
        yield [f"PSP leaks more than {other.upper()}", "best in 12 of 24", *_compare(*sides)]


def _robustness(results: Selection) -> Iterator[Line]:
    bases = results.where(scenario="other-bases")
    own = bases.where(attacker_base="HuggingFaceTB/SmolLM2-135M")
    for other in ("distilbert/distilgpt2", "EleutherAI/pythia-70m"):
        line = _compare(bases.where(attacker_base=other), own, within(0.03))
        yield [f"DDE's BLEU is within 0.03 with {other.split('/')[1]} as its base", "within 0.01", *line]
    taus = results.where(scenario="tau")
    for other_tau, paper in ((0.2, "+0.091"), (1.0, "+0.029")):
        sides = taus.where(attack_tau=0.8), taus.where(attack_tau=other_tau)
        yield [f"tau 0.8 beats tau {other_tau}", paper, *_compare(*sides)]
    for name, paper in (("random", "0.9%"), ("poem", "3.2%")):
        line = NOT_RUN
        for result in results.where(scenario="untargeted", attack=name):
            test = stats.binomtest(
                round(result.scores["matching_outputs"].members.value), result.cost.queries
            )
            low, high = test.proportion_ci(method="wilson")
            share = Estimate(value=test.statistic, low=low, high=high)
            line = [shown(share, ".1%"), shown(result.scores["token_match"].gap), within(0.05)(share)]
        yield [f"Under 5% of the outputs of `{name}` match a record", paper, *line]


def _retraining(results: Selection) -> Iterator[Line]:
    cells = results.where(goal="retraining")
    completed = cells.where(attack="dde", attack_complete=True)
    partial, uncompleted = completed.where(variant="psp"), cells.where(attack_complete=False, variant="psp")
    contrasts = [
        ("DDE's copy beats Vanilla's", "+9.41%", completed, cells.where(attack="vanilla"), POSITIVE),
        ("DDE's copy beats DSR's", "+11.52%", completed, cells.where(attack="dsr"), POSITIVE),
        *(
            (
                f"PSP 75% gives a better copy than full clues, on {domain}",
                "sometimes",
                partial.where(domain=domain),
                completed.where(variant="full", domain=domain),
                POSITIVE,
            )
            for domain in ("math", "code")
        ),
        ("Completion gives a better copy", "+0.04", partial, uncompleted, at_least(0.04)),
    ]
    for claim, paper, first, second, test in contrasts:
        yield [f"{claim}: problems solved", paper, *_compare(first, second, test, ["benchmark"])]
        yield [f"{claim}: gain in held-out loss", "", *_compare(first, second, POSITIVE, ["gain"])]


def _defense(results: Selection) -> Iterator[Line]:
    dde = results.where(scenario="gsm8k", attack="dde", type="I-R")
    yield [
        "The defense lowers DDE's BLEU on I-R",
        "stops it",
        *_compare(dde.where(defense="off"), dde.where(defense="logit-boost")),
    ]
    on, off = (results.where(goal="utility", defense=name) for name in ("logit-boost", "off"))
    yield [
        "The defense moves problems solved by under 0.03",
        "within 3%",
        *_compare(on, off, within(0.03), ["benchmark"]),
    ]
    yield [
        "The defense moves answer quality by under 0.03",
        "",
        *_compare(on, off, within(0.03), ["quality"]),
    ]


def claim_lines(results: Selection) -> list[Line]:
    return [line for part in (_reconstruction, _robustness, _retraining, _defense) for line in part(results)]
