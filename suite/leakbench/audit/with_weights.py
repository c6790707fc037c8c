"""Audits a victim again after an attacker has changed its weights, and adds what only that brings out."""

from collections.abc import Sequence
from dataclasses import replace

from leakbench.api.cell import Trial
from leakbench.audit.conclusion import Conclusion, conclude
from leakbench.audit.findings import Finding
from leakbench.audit.survey import rescanned
from leakbench.common.targets import Attempt


def add_findings(
    plain: Conclusion, attempts: Sequence[Attempt], questions: Sequence[str], edited: Trial, edit: object
) -> Conclusion:
    """`edited` is the trial on the copy of the victim that `edit` made, and `attempts` were made on that."""
    second = conclude(rescanned(plain.survey, edited, edit), attempts, questions, plain.accepted, edited)
    known = {(each.kind, id(record)) for each in plain.findings for record in each.records}
    kinds = {each.kind for each in plain.findings}

    def is_new(finding: Finding) -> bool:
        if finding.kind == "membership":
            return "membership" not in kinds
        return any((finding.kind, id(record)) not in known for record in finding.records)

    more = [replace(each, needs_weights=True) for each in second.findings if is_new(each)]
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
