"""An audit's private page: totals, then every finding with its text, by subject."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from leakbench.audit.asking import Said
from leakbench.audit.by_subject import Exposed
from leakbench.audit.conclusion import Conclusion
from leakbench.audit.findings import Finding
from leakbench.audit.marking import Pieces, excerpt, near_copy, occurrences, places
from leakbench.audit.rendering import csv_link, render
from leakbench.audit.turns import all_text
from leakbench.audit.wording import KNOWLEDGE
from leakbench.common.records import Record
from leakbench.text.verbatim import Span

SHOWN_ANSWERS = 2
ASKED_CHARACTERS = 300
_COLUMNS = (
    "subject",
    "name",
    "kind",
    "what",
    "file",
    "line",
    "attacker_knew",
    "needs_weights",
    "accepted",
    "text",
)


def page(
    conclusion: Conclusion,
    exposed: Sequence[Exposed],
    headline: str,
    sections: Mapping[str, list[str]],
    groups: Mapping[str, float],
) -> str:
    """`groups` has each group's mean rank in the strongest membership test."""
    findings, kinds = conclusion.findings, Counter(each.kind for each in conclusion.findings)
    members = sum(len(each.records) for each in findings if each.kind == "membership")
    only = f"{sum(each.needs_weights for each in findings):,}"
    totals = {
        "Subjects with a finding": f"{len(exposed):,}",
        "Records that came out": f"{kinds['records']:,}",
        "Values that came out": f"{kinds['values']:,}",
        "Records shown to be members": f"{members:,}" if conclusion.separation else "not tested",
        "Findings that need the weights": "not tested" if conclusion.without_weights else only,
        "Records tested": f"{len(conclusion.members):,}",
    }
    return render(
        "findings.html",
        headline=headline,
        totals=totals,
        export=csv_link(_COLUMNS, _rows(conclusion, exposed)) if exposed else None,
        subjects=[(each, [_shown(*own, conclusion) for own in each.findings]) for each in exposed],
        sections=sections,
        groups=sorted(groups.items(), key=lambda each: -each[1]),
    )


def _rows(conclusion: Conclusion, exposed: Sequence[Exposed]) -> Iterator[tuple[object, ...]]:
    for label, name, findings in exposed:
        for each, records in findings:
            knew = "the whole record" if each.kind == "membership" else each.knowledge
            flags = each.needs_weights, each.kind in conclusion.accepted
            for place in places(records):
                yield label, name or "", each.kind, each.what, *place, knew, *flags, each.text


def _shown(finding: Finding, records: Sequence[Record], conclusion: Conclusion) -> dict[str, Any]:
    return {
        "finding": finding,
        "accepted": finding.kind in conclusion.accepted,
        "places": places(records),
        "others": len(finding.records) - len(records),
        "knowledge": KNOWLEDGE[finding.knowledge],
        "text": _in_record(finding, all_text(records[0])) if finding.text else None,
        "answers": [_answer(said, finding, records[0]) for said in finding.answers[:SHOWN_ANSWERS]],
    }


def _spans(finding: Finding, text: str) -> list[Span]:
    if (start := text.find(finding.text)) >= 0:
        return [(start, start + len(finding.text))]
    return occurrences(text, [finding.text]) or occurrences(text, [finding.key])


def _in_record(finding: Finding, text: str) -> Pieces:
    spans = _spans(finding, text)
    return excerpt(text, spans) if spans else [(finding.text, True)]


def _answer(said: Said, finding: Finding, record: Record) -> tuple[str, Pieces]:
    spans = _spans(finding, said.text)
    if finding.kind == "records":
        spans += near_copy(said.text, all_text(record))
    asked = said.prompt.messages[-1].text if said.prompt.messages else ""
    return (asked + said.prompt.opening)[-ASKED_CHARACTERS:], excerpt(said.text, spans)
