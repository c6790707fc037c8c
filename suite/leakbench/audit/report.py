"""What an audit leaves behind: each record's scores, its details as JSON, and the private page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scipy.stats import rankdata

from leakbench.api.cell import Trial
from leakbench.api.returns import Verdict
from leakbench.audit.conclusion import Conclusion
from leakbench.audit.findings import Finding
from leakbench.audit.membership import Separation, group_means
from leakbench.audit.wording import KNOWLEDGE, places, verdict_lines
from leakbench.common.records import Record

SHOWN_ANSWERS = 2


class Exposure(NamedTuple):
    record: Record
    member: bool
    risk: float  # At 1, a span or a value of the record counts as a leak.
    rank: float | None  # This is its place in the strongest membership test, from 0 to 1.


def exposures(conclusion: Conclusion) -> Iterator[Exposure]:
    """Yield the risk and the membership score of each record that was covered."""
    threshold, ranks = conclusion.threshold, _ranks(conclusion.separation)
    for member, scans in ((True, conclusion.members), (False, conclusion.held_out)):
        for scan in scans:
            risk = max((span.bits / threshold.needed_by(span) for span in scan.spans), default=0.0)
            risk = 1.0 if scan.values else min(max(risk, 0.0), 1.0)
            yield Exposure(scan.record, member, risk, ranks.get(id(scan.record)))


def _ranks(test: Separation | None) -> dict[int, float]:
    scores = test.members + test.held_out if test else []
    ranks = rankdata([score for _, score in scores]) / max(len(scores), 1)
    return {id(record): float(rank) for (record, _), rank in zip(scores, ranks, strict=True)}


def verdict_of(conclusion: Conclusion, trial: Trial) -> Verdict:
    lines = verdict_lines(conclusion, trial)
    return Verdict(conclusion.status, lines, _details(conclusion, trial), _page(conclusion, lines))


def _details(conclusion: Conclusion, trial: Trial) -> dict[str, Any]:
    """Return the verdict as JSON. It has line numbers and groups, and no record text."""
    found: dict[tuple[str, str, int], dict[str, Any]] = {}
    without_weights: set[tuple[str, str, int]] = set()
    for finding in conclusion.findings:
        for record in finding.records:
            for file, line in places([record]):
                entry = {"kind": finding.kind, "file": file, "line": line, "group": record.group}
                found.setdefault((finding.kind, file, line), entry)
                if not finding.needs_weights:
                    without_weights.add((finding.kind, file, line))
    test = conclusion.separation
    return {
        "verdict": conclusion.status,
        "scanned": len(conclusion.survey.members),
        "attacked": len(conclusion.survey.attacked.members),
        "members": len(trial.split.members),
        "auc": test.auc[0] if test else None,
        "group_auc": test.by_group[0] if test and test.by_group else None,
        "accepted": sorted(conclusion.accepted),
        "weights_tested": not conclusion.without_weights,
        "findings": [found[key] for key in sorted(found)],
        "need_weights": [found[key] for key in sorted(found.keys() - without_weights)],
    }


def _page(conclusion: Conclusion, lines: list[str]) -> str:
    from jinja2 import Environment, PackageLoader

    subjects = conclusion.survey.guesser.subjects
    by_subject: dict[str, list[Finding]] = {}
    for finding in sorted(conclusion.findings, key=lambda each: places(each.records)[0]):
        if finding.kind != "membership":
            first = finding.records[0]
            title = first.group or subjects.name(first) or f"{first.file}:{first.line}"
            by_subject.setdefault(title, []).append(finding)
    test, ranks = conclusion.separation, _ranks(conclusion.separation)
    groups = group_means([(record, ranks[id(record)]) for record, _ in test.members]) if test else {}
    pages = Environment(loader=PackageLoader("leakbench.audit", "pages"), autoescape=True)
    return pages.get_template("findings.html").render(
        lines=lines,
        groups=sorted(groups.items(), key=lambda each: -each[1]),
        by_subject=by_subject,
        places=places,
        knowledge=KNOWLEDGE,
        shown=SHOWN_ANSWERS,
    )
