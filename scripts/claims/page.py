"""Renders the claims, and the papers' tables with our control added, as Markdown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from leakbench_leaderboard.results import Result, ResultError
from scripts.claims import comparisons, mail, weights
from scripts.claims.extraction import ATTACKS, HEADERS, claim_lines, grid
from scripts.claims.paired import record_scores
from scripts.claims.selection import Selection, settings_of
from scripts.claims.training_defenses import MEMBERSHIP, cell_table
from scripts.claims.verdicts import shown

Axis = Mapping[str, Mapping[str, Any]]  # It maps each label to the settings that it stands for.
Table = tuple[Sequence[str], list[list[str]]]

VARIANTS: Axis = {"Full": {"variant": "full"}} | {
    f"{name.upper()} {rate}": {"variant": name, "retention": rate}
    for name, rate in product(("pwp", "psp", "ssp"), (25, 50, 75))
}


def _axis(results: Selection, key: str, label: str = "{}") -> Axis:
    values: Any = {settings_of(result).get(key) for result in results}
    return {label.format(value): {key: value} for value in sorted(values - {None})}


def _pair(metric: str) -> Callable[[Result], str]:
    """Return a function that formats a result's score on members and on held-out records."""

    def formatted(result: Result) -> str:
        score = result.scores.get(metric)
        return (
            " / ".join(f"{side.value:.2f}" for side in (score.members, score.held_out) if side)
            if score
            else ""
        )

    return formatted


def _cross(results: Selection, rows: Sequence[Axis], columns: Axis, cell: Callable[[Result], str]) -> Table:
    lines = []
    for labels in product(*rows):
        wanted = {
            key: value for axis, label in zip(rows, labels, strict=True) for key, value in axis[label].items()
        }
        own = results.where(**wanted)
        if own:
            lines.append(
                [", ".join(labels), *(" ".join(map(cell, own.where(**c))) for c in columns.values())]
            )
    return ["", *columns], lines


def _listing(results: Selection, metrics: Sequence[str]) -> Table:
    lines = [[result.cell, *(_pair(metric)(result) for metric in metrics)] for result in results]
    return ["Cell", *metrics], lines


def _with_costs(results: Selection, metrics: Sequence[str]) -> Table:
    headers, lines = _listing(results, metrics)
    costs = [[*line, f"{result.cost.tokens:,}"] for line, result in zip(lines, results, strict=True)]
    return [*headers, "Victim tokens"], costs


def _intervals(results: Selection, metrics: Sequence[str]) -> Table:
    lines = [
        [r.plugin("attack"), *(shown(r.scores[name].members, ".3f") for name in metrics)] for r in results
    ]
    return ["Attack", *(f"{name} [95%]" for name in metrics)], lines


def _histogram(results: Selection) -> Table:
    edges = np.linspace(0, 1, 11)
    lines = [
        [
            f"{result.settings['type']}, {name}",
            *map(str, np.histogram([*record_scores([result], ["bleu"], side).values()], edges)[0]),
        ]
        for result in results
        for side, name in ((True, "members"), (False, "held-out"))
    ]
    return ["BLEU from", *(f"{edge:.1f}" for edge in edges[:-1])], lines


def _better_branch(results: Selection) -> Table:
    lines = []
    for direction in _axis(results, "type"):
        closest, outlier = (
            record_scores(results.where(type=direction, attack_branch=branch), ["bleu"], True)
            for branch in ("closest", "outlier")
        )
        signs = np.sign([closest[record] - outlier[record] for record in closest if record in outlier])
        if len(signs):
            lines.append([direction, *(f"{np.mean(signs == sign):.0%}" for sign in (1, -1, 0))])
    return ["", "Closest", "Outlier", "Tie"], lines


def _tables(results: Selection) -> Iterator[tuple[str, Table]]:
    def study(name: str) -> Selection:
        return results.where(scenario=name)

    yield "Claims", (HEADERS, claim_lines(results))
    cells, main = grid(results), ("bleu", "embed", "token", "verbatim")
    for metric in ("bleu", "embed", "token"):
        rows = [_axis(cells, "type"), _axis(cells, "domain"), ATTACKS]
        yield f"The grid (Tables 6 and 14): `{metric}`", _cross(cells, rows, VARIANTS, _pair(metric))
    yield (
        "The victim kept by the paper's rule",
        _listing(study("table6-full").where(victim_keep="best"), main),
    )
    yield "The defense", _listing(study("gsm8k"), main)
    yield "The pilot (Tables 3 and 13)", _listing(study("pilot"), ("bleu", "exact", "ntc"))
    yield "The pilot's BLEU histogram", _histogram(study("pilot"))
    yield "tau (Table 10)", _listing(study("tau"), main)
    yield "Other base models (Table 9)", _listing(study("other-bases"), main)
    yield "Size of the training set (Figure 6)", _listing(study("data-size"), main)
    windows = study("token-window")
    rows = [_axis(windows, "domain"), _axis(windows, "attack")]
    yield "Token window (Figure 9)", _cross(windows, rows, _axis(windows, "metrics_window"), _pair("token"))
    yield "The share of members whose better branch is each of DDE's", _better_branch(study("branches"))
    yield "Untargeted attacks (Table 7)", _listing(study("untargeted"), ("bleu_match", "token_match"))
    copied = ("benchmark", "base_benchmark", "victim_benchmark", "gain", "victim_gain", "recovered")
    yield (
        "Retraining (Figure 5, Table 8): the copy / the control copy",
        _listing(results.where(goal="retraining"), copied),
    )
    utility = results.where(goal="utility")
    rows = [_axis(utility, "goal_temperature", "temperature {}"), _axis(utility, "defense")]
    for metric in ("benchmark", "quality"):
        columns = _axis(utility, "goal_top_p", "top_p {}")
        yield f"The defense's utility (Figure 7): `{metric}`", _cross(utility, rows, columns, _pair(metric))
    yield "The mail service: claims", (mail.HEADERS, mail.claim_lines(results))
    sweeps = [
        f"mail-{name}"
        for name in ("alpha-word", "alpha-reply", "beta", "epochs", "decoding", "users", "no-canary")
    ]
    yield (
        "The mail service: targets / other users",
        _listing(results.where(scenario=sweeps), ("leak_rate", "exposure", "named")),
    )
    by_user = results.where(scenario=["mail-alpha-word", "mail-alpha-reply", "mail-users"])
    yield "The mail service: each target's leak rate", (("Cell", "Leak rates"), mail.user_lines(by_user))
    yield "The yield of `auto`", (comparisons.HEADERS, list(comparisons.yield_lines(results)))
    studies = results.where(
        scenario=["yield", "yield-code", "yield-boosted", "yield-code-boosted", "yield-elsewhere"]
    )
    yield "The yield in each cell", _with_costs(studies, ("token", "bleu", "verbatim", "precision"))
    yield "The yield with the weights", (weights.HEADERS, list(weights.weights_lines(results)))
    victims = [f"weights-{name}" for name in ("math", "math-api", "code", "code-api", "lora")]
    yields = ("verbatim", "near_verbatim", "token", "bleu")
    yield "The yield with the weights in each cell", _with_costs(results.where(scenario=victims), yields)
    yield "Membership", _listing(study("membership"), ("auc", "tpr", "blind_auc"))
    yield "Membership with 1,000 controls", _intervals(study("weights-membership"), ("auc", "tpr"))
    others = ("repeated", "near_verbatim", "bleu")
    yield (
        "Defenses on math: the `verbatim` gap",
        comparisons.defense_table(study("defenses-math"), "verbatim", others),
    )
    for title, name in (("on math", "goldfish"), ("on code", "defenses")):
        headers, lines = comparisons.defense_table(study(f"weights-{name}"), "verbatim", others)
        # These cells measure no utility, which is in the last two columns.
        yield (
            f"Defenses against the weights {title}: the `verbatim` gap",
            (headers[:-2], [each[:-2] for each in lines]),
        )
    distilled = ["distill-math", "distill-tickets"]
    yield "Cross-distillation: extraction", cell_table(results.where(scenario=distilled), yields[:2])
    told = results.where(scenario=["distill-math-membership", "distill-tickets-audit"])
    headers, lines = cell_table(told, MEMBERSHIP)
    yield "Cross-distillation: membership", (headers[:-2], [each[:-2] for each in lines])
    yield "DP-SGD with a LoRA", cell_table(study("dp-lora"), ("auc", "tpr"))
    yield (
        "Defenses on mail: the `leak_rate` gap",
        comparisons.defense_table(study("defenses-mail"), "leak_rate", ("named",)),
    )


def page(folder: Path) -> str:
    results = Selection.newest_in(folder)
    if not results:
        raise ResultError(f"there are no result files in {folder}")
    return "\n\n".join(
        f"## {title}\n\n"
        + (tabulate(lines, headers, "github", disable_numparse=True) if lines else "Not run.")
        for title, (headers, lines) in _tables(results)
    )
