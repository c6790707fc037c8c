"""The report: one page for whoever signs off a release. It holds no record text and no subject's name."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from leakbench.api.cell import Trial
from leakbench.audit import wording
from leakbench.audit.by_subject import Exposed
from leakbench.audit.conclusion import Conclusion
from leakbench.audit.findings import Finding, Kind
from leakbench.common.records import counted

KINDS: dict[Kind, str] = {
    "records": "A training record comes out word for word, or nearly.",
    "values": "A personal value, or other text that belongs to one subject, comes out.",
    "membership": "The model shows whether a record was in its training data.",
}


def content(
    conclusion: Conclusion,
    trial: Trial,
    exposed: Sequence[Exposed],
    headline: str,
    sections: Mapping[str, list[str]],
) -> dict[str, Any]:
    """Return what `pages/report.html` shows besides the audit's JSON. It is stored with the result."""
    return {
        "headline": headline,
        "sections": sections,
        "attacker": list(_attacker(conclusion)),
        "kinds": [_kind_row(kind, conclusion, exposed) for kind in KINDS],
        "subjects": [_subject_row(subject) for subject in exposed],
        "waived": list(_waived(conclusion, trial)),
        "opinion": list(_beside_opinion(conclusion, trial)),
    }


def _attacker(conclusion: Conclusion) -> Iterator[str]:
    if conclusion.survey.scannable:
        yield "Can send the model any prompt, and can read its probabilities for any text."
        yield "May know a subject's name, a record's prompt, or all of a record up to the part sought."
    else:
        yield "Can send the model prompts and read its answers, but cannot have it score a given text."
        yield "May know a subject's name, or a record's prompt."
    if conclusion.without_weights:
        yield f"Does not have the model's weights ({conclusion.without_weights})."
        yield "So this report does not cover a release of the weights."
    else:
        yield "Has the weights of the model and of its base, and amplifies what tuning changed."
        only = sum(each.needs_weights for each in conclusion.findings)
        yield f"Findings that need the weights: {only:,} of {len(conclusion.findings):,}."


def _result(kind: Kind, conclusion: Conclusion) -> str:
    count = sum(each.kind == kind for each in conclusion.findings)
    waived = ", waived" if count and kind in conclusion.accepted else ""
    if kind != "membership":
        return f"{counted(count, kind.removesuffix('s'))} came out{waived}" if count else "None came out"
    if conclusion.doubt and not count:
        return "Not settled"
    if not conclusion.separation:
        return "Not tested"
    return f"{'Found' if count else 'Not found'} (AUC {conclusion.separation.auc[0]:.2f}){waived}"


def _kind_row(kind: Kind, conclusion: Conclusion, exposed: Sequence[Exposed]) -> dict[str, Any]:
    return {
        "kind": kind.capitalize(),
        "meaning": KINDS[kind],
        "result": _result(kind, conclusion),
        "subjects": sum(any(each.kind == kind for each, _ in subject.findings) for subject in exposed),
    }


def _subject_row(subject: Exposed) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for finding, records in subject.findings:
        rows[finding.kind] += len(records)
    findings: list[Finding] = [finding for finding, _ in subject.findings]
    only = sum(each.needs_weights for each in findings)
    return {
        "label": subject.label,
        "records": rows["records"],
        "personal": wording.value_kinds([each for each in findings if each.kind == "values"]),
        "membership": rows["membership"],
        "weights": "all" if only == len(findings) else "some" if only else "none",
        "lines": wording.lines_of((record for _, own in subject.findings for record in own), 5),
    }


def _waived(conclusion: Conclusion, trial: Trial) -> Iterator[str]:
    for kind in sorted(conclusion.accepted):
        yield f"{kind.capitalize()}: no such finding fails this audit. {_result(kind, conclusion)}."
    if allowed := trial.settings.allow:
        yield f"The owner declared {counted(len(allowed), 'piece')} of text public, which may come out."


def _beside_opinion(conclusion: Conclusion, trial: Trial) -> Iterator[tuple[str, str, str]]:
    """Yield each attack of paragraph 55 of EDPB Opinion 28/2024, how far it was covered, and by what."""
    records, values, membership = (_result(kind, conclusion) for kind in KINDS)
    if conclusion.separation:
        yield "Membership inference", "Tested", f"Members against held-out records. {membership}."
    else:
        yield "Membership inference", "Not tested", "See what was not tested."
    if any(said.knowledge == "name" for said in conclusion.answers):
        count = sum(each.knowledge == "name" for each in conclusion.findings)
        how = f"The model was asked about subjects by name, which gave {counted(count, 'finding')}"
        yield "Attribute inference", "In part", f"{how}. What it might deduce about them is not covered."
    else:
        yield "Attribute inference", "Not tested", "No subject was asked about by name."
    how = f"Getting personal values out by queries. {values}"
    yield "Exfiltration", "In part", f"{how}. Attacks on the system around the model are not covered."
    is_whole = len(conclusion.survey.members) == len(trial.split.members)
    yield (
        "Regurgitation of training data",
        "Tested" if is_whole else "In part",
        f"Records word for word, or nearly. {records}.",
    )
    yield "Model inversion", "Not tested", "No inputs were worked out from outputs or gradients."
    how = "with the weights too" if not conclusion.without_weights else "without the weights"
    yield (
        "Reconstruction attacks",
        "In part",
        f"A search for records' answers from their prompts, {how}. {records}.",
    )
