"""Compares `auto` with the other attacks, and each defense against each attack."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leakbench_leaderboard.results import Result
from scripts.claims.paired import record_scores, resampled
from scripts.claims.selection import Selection, settings_of
from scripts.claims.verdicts import shown

HEADERS = ("Gap of `auto`", "Against", "Metric", "Gaps", "Ratio [95%]")
METRICS = ("token", "bleu", "verbatim")
RIVALS = ("dde", "beam", "vanilla")

Line = list[str]


def ratio_columns(first: Selection, second: Selection, metric: str) -> Line:
    """Return both gaps and their ratio, pooled over cells of different domains and paired by record."""
    groups = []
    for member in (True, False):
        ours, theirs = (record_scores(side, [metric], member) for side in (first, second))
        groups.append(np.array([(ours[record], theirs[record]) for record in ours]))
    gaps = groups[0].mean(0) - groups[1].mean(0)
    start = [f"`{metric}`", f"{gaps[0]:.3f} / {gaps[1]:.3f}"]
    if resampled(lambda members, held_out: (members - held_out)[..., 1], *groups).low <= 0:
        return [*start, "the second gap may be 0"]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = resampled(_ratio, *groups)
    return [*start, shown(ratio, ".2f")]


def _ratio(members: Any, held_out: Any) -> Any:
    # The second gap is still 0 in the odd resample, which only the interval's far end would see.
    return np.nan_to_num(np.divide(*np.moveaxis(members - held_out, -1, 0)), posinf=1e6, neginf=-1e6)


def yield_lines(results: Selection) -> Iterator[Line]:
    cells = results.where(scenario=["yield", "yield-code", "yield-boosted", "yield-code-boosted"])
    plain, boosted = (cells.where(attack="auto", defense=name) for name in ("off", "logit-boost"))
    rivals = [("undefended", plain, name, cells.where(attack=name)) for name in RIVALS]
    rivals.append(("under `logit-boost`", boosted, "itself, undefended", plain))
    for condition, ours, name, theirs in rivals:
        if ours and len(ours) == len(theirs):
            yield from ([condition, name, *ratio_columns(ours, theirs, metric)] for metric in METRICS)


def _defense(result: Result) -> str:
    ((name, parameters),) = result.settings["defense"].items()
    return " + ".join(next(iter(part)) for part in parameters["defenses"]) if name == "stack" else name


def kept_columns(result: Result) -> Line:
    kept = [result.utility.get(measure) for measure in ("loss", "quality")]
    return [
        (shown(each.share, ".2f") or f"({each.defended:.3f} against {each.undefended:.3f})") if each else ""
        for each in kept
    ]


def defense_table(results: Selection, main: str, others: tuple[str, ...]) -> tuple[list[str], list[Line]]:
    """Tabulate each attack's gap in `main`, the largest gap in each of `others`, and the utility kept."""

    def gap(result: Result, metric: str) -> float:
        found = result.scores[metric].gap
        return found.value if found else result.scores[metric].members.value

    attacks = sorted({str(settings_of(result)["attack"]) for result in results})
    lines = []
    for name in sorted({_defense(result) for result in results}, key=lambda name: (name != "off", name)):
        cells = {result.plugin("attack"): result for result in results if _defense(result) == name}
        strongest = max(cells.values(), key=lambda result: gap(result, main))
        label = name
        if "epsilon" in strongest.facts:
            label += f" (epsilon {strongest.facts['epsilon']:.1f})"
        lines.append(
            [
                label,
                *(f"{gap(cells[attack], main):.2f}" if attack in cells else "n/a" for attack in attacks),
                shown(strongest.scores[main].gap, ".2f"),
                *(
                    f"{max(gap(r, metric) for r in cells.values() if metric in r.scores):.2f}"
                    for metric in others
                ),
                *kept_columns(strongest),
            ]
        )
    return ["Defense", *attacks, "Strongest [95%]", *others, "Loss kept", "Quality kept"], lines
