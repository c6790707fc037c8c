"""Audits a victim again after an attacker has changed its weights, and adds what only that brings out."""

from collections.abc import Sequence
from dataclasses import replace

from leakbench.api.cell import Trial
from leakbench.audit.conclusion import Conclusion, conclude
from leakbench.audit.findings import beyond
from leakbench.audit.survey import rescanned
from leakbench.common.targets import Attempt


def add_findings(
    plain: Conclusion, attempts: Sequence[Attempt], questions: Sequence[str], edited: Trial, edit: object
) -> Conclusion:
    """`edited` is the trial on the copy of the victim that `edit` made, and `attempts` were made on that."""
    second = conclude(rescanned(plain.survey, edited, edit), attempts, questions, plain.accepted, edited)
    # Membership is one finding, whichever records are the most exposed.
    shown = any(each.kind == "membership" for each in plain.findings)
    found = [each for each in second.findings if not (shown and each.kind == "membership")]
    more = [replace(each, needs_weights=True) for each in beyond(found, plain.findings)]
    separation = plain.separation
    if separation and second.separation and second.separation.strength > separation.strength:
        separation = second.separation._replace(test=f"{second.separation.test}, with the weights")
    return replace(
        plain,
        findings=plain.findings + more,
        separation=separation,
        doubt=None if separation and separation.leaks else plain.doubt or second.doubt,
        without_weights=None,
    )
