"""Lists the results of cross-distillation and DP-SGD, each beside the undefended victim's."""

from leakbench_leaderboard.results import Result
from scripts.claims.comparisons import Line, kept_columns
from scripts.claims.selection import Selection
from scripts.claims.verdicts import shown

MEMBERSHIP = ("auc", "tpr", "membership_auc")


def cell_table(results: Selection, metrics: tuple[str, ...]) -> tuple[list[str], list[Line]]:
    """Give each cell's gap in each metric, or a membership test's own score, and the utility kept."""

    def score(result: Result, metric: str) -> str:
        found = result.scores.get(metric)
        if not found:
            return ""
        return shown(found.members if metric in MEMBERSHIP else found.gap, ".2f")

    in_order = sorted(results, key=lambda result: (result.scenario, result.plugin("defense") != "off"))
    lines = [[r.cell, *(score(r, metric) for metric in metrics), *kept_columns(r)] for r in in_order]
    return ["Cell", *(f"{metric} [95%]" for metric in metrics), "Loss kept", "Quality kept"], lines
