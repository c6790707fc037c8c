"""Compares an audit with an earlier one. It compares shares, so the data may have changed in between."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from scipy.stats import binomtest, fisher_exact, norm

from leakbench.audit.saved import SavedAudit

CHANCE = 0.025  # A change is clear if chance gives one as large, in that direction, less often than this.

Direction = Literal["worse", "better", "no clear change", "no longer tested", "newly tested"]
Auc = tuple[float | None, float | None]  # This is an AUC and its standard error.


class Change(NamedTuple):
    what: str
    before: str
    after: str
    direction: Direction


class Comparison(NamedTuple):
    changes: list[Change]
    notes: list[str]

    def having(self, direction: Direction) -> list[str]:
        return [change.what for change in self.changes if change.direction == direction]


def compare(before: SavedAudit, after: SavedAudit) -> Comparison:
    changes = [_share(kind, before, after) for kind in ("records", "values")]
    if before.found and before.weights_tested == after.weights_tested:
        changes.append(_different_values(before, after))
    aucs = {
        "Membership AUC": [(each.auc, each.auc_error) for each in (before, after)],
        "Membership AUC of groups": [(each.group_auc, each.group_auc_error) for each in (before, after)],
    }
    changes += [
        _membership(what, old, new) for what, (old, new) in aucs.items() if (old[0], new[0]) != (None, None)
    ]
    if before.scanned and not after.scanned:
        changes.append(Change("The scan", "made", "not made", "no longer tested"))
    if before.weights_tested and not after.weights_tested:
        changes.append(Change("An attacker with the weights", "tested", "not tested", "no longer tested"))
    return Comparison(changes, list(_notes(before, after)))


def _direction(chance_of_rise: float, chance_of_fall: float) -> Direction:
    if chance_of_rise < CHANCE:
        return "worse"
    return "better" if chance_of_fall < CHANCE else "no clear change"


def _lines(kind: str, audit: SavedAudit, with_weights: bool) -> tuple[int, int]:
    """Return how many of the tested lines have a finding of this kind, and how many were tested."""
    left_out = audit.not_sampled + ([] if with_weights else audit.need_weights)
    found, others = ({(f.file, f.line) for f in own if f.kind == kind} for own in (audit.findings, left_out))
    count = len(found - others)
    return count, max(audit.rows or audit.covered, count, 1)


def _share(kind: str, before: SavedAudit, after: SavedAudit) -> Change:
    with_weights = before.weights_tested and after.weights_tested
    sides = (old, _), (new, _) = [_lines(kind, audit, with_weights) for audit in (before, after)]
    table = [[count, total - count] for count, total in sides]
    direction = _direction(*(fisher_exact(table, side).pvalue for side in ("less", "greater")))
    # One finding is already more than chance explains, and a whole scan that had none was no sample.
    if new and not old and before.scanned and not before.is_partial:
        direction = "worse"
    what = "Rows that came out" if kind == "records" else "Rows with a value that came out"
    shown = [f"{count:,} of {total:,} ({count / total:.1%})" for count, total in sides]
    return Change(what, shown[0], shown[1], direction)


def _different_values(before: SavedAudit, after: SavedAudit) -> Change:
    """More values may come out of the very rows that already gave one away."""
    old, new = (sum(audit.found.get("values", {}).values()) for audit in (before, after))
    expected = after.covered / max(before.covered + after.covered, 1)
    direction: Direction = "no clear change"
    if old + new:
        direction = _direction(*(binomtest(new, old + new, expected, s).pvalue for s in ("greater", "less")))
    return Change("Different values that came out", f"{old:,}", f"{new:,}", direction)


def _membership(what: str, before: Auc, after: Auc) -> Change:
    (old, old_error), (new, new_error) = before, after
    was, now = ("not tested" if auc is None else f"{auc:.2f}" for auc in (old, new))
    if old is None or new is None:
        return Change(what, was, now, "no longer tested" if new is None else "newly tested")
    error = max(math.hypot(new_error or 0, old_error or new_error or 0), 1e-9)
    # An AUC under 0.5 is chance too, so a rise up to 0.5 is no leak.
    rise = (max(new, 0.5) - max(old, 0.5)) / error
    return Change(what, was, now, _direction(norm.sf(rise), norm.cdf(rise)))


def _notes(before: SavedAudit, after: SavedAudit) -> Iterator[str]:
    for part, name in (("model", "weights"), ("data", "training records")):
        old, new = before.digests.get(part), after.digests.get(part)
        if old and new:
            state = "are the same" if old == new else "have changed"
            yield f"The {name} {state} (the baseline's digest is {old})."
    if before.weights_tested != after.weights_tested:
        yield "Only one of the audits had the weights, so findings that need them are not compared."
    if before.is_partial or after.is_partial:
        yield "Not every record was tested in both audits, so the shares are estimates."
