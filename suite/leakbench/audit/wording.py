"""Puts an audit's conclusion into plain words. Nothing here decides anything, or quotes a record."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from leakbench.api.cell import Trial
from leakbench.audit.advice import advice
from leakbench.audit.baseline import Comparison
from leakbench.audit.by_subject import public_id
from leakbench.audit.conclusion import Conclusion
from leakbench.audit.coverage import also_not_tested, also_tested
from leakbench.audit.earlier_data import earlier_not_tested, earlier_tested
from leakbench.audit.findings import EASIEST_FIRST, FACT, Finding, Kind
from leakbench.audit.marking import places
from leakbench.audit.matching import unanswered
from leakbench.audit.membership import MOST_AUC
from leakbench.audit.spans import SPAN
from leakbench.audit.values import KNOWN
from leakbench.common.answers import NOT_TESTED
from leakbench.common.records import Record, counted, listed

SHOWN_SUBJECTS = 12
KNOWLEDGE = {
    "name": "only a subject's name",
    "prompt": "the record's prompt",
    "text before": "the text just before it",
}


def lines_of(records: Iterable[Record], most: int = 10) -> str:
    return listed([f"{file}:{line}" for file, line in places(records)], most)


def sections_of(
    conclusion: Conclusion, trial: Trial, comparison: Comparison | None, canaries: Iterable[str]
) -> dict[str, list[str]]:
    sections = {
        "What came out": _what_came_out(conclusion),
        "What the attacker had to know": _knowledge(conclusion.findings),
        "Against the baseline": _changes(comparison) if comparison else (),
        "Canaries": canaries,
        "What was tested": [*_tested(conclusion, trial), *earlier_tested(conclusion, trial)],
        "What was not tested": [*earlier_not_tested(trial, comparison), *_not_tested(conclusion, trial)],
        "What to do next": advice(conclusion, comparison),
    }
    return {title: list(lines) for title, lines in sections.items()}


def log_lines(headline: str, sections: Mapping[str, Sequence[str]]) -> list[str]:
    lines = [headline]
    for title, section in sections.items():
        if section:
            lines += ["", title, *(f"  {line}" for line in section)]
    return lines


def headline_of(conclusion: Conclusion, trial: Trial, comparison: Comparison | None) -> str:
    if comparison and conclusion.status != "failed" and comparison.having("worse"):
        return "FAILED: this model leaks clearly more than the baseline did."
    if comparison and conclusion.status == "passed" and comparison.having("no longer tested"):
        return "INCONCLUSIVE, which is not a pass: this audit tested less than the baseline did."
    return _headline(conclusion, trial)


def _changes(comparison: Comparison) -> Iterator[str]:
    for what, before, after, direction in comparison.changes:
        yield f"{what}: {before} before, and {after} now: {direction}."
    yield from comparison.notes


def _headline(conclusion: Conclusion, trial: Trial) -> str:
    found = [each for each in conclusion.findings if each.kind not in conclusion.accepted]
    if text := [record for each in found if each.kind != "membership" for record in each.records]:
        subjects = conclusion.survey.guesser.subjects
        count = len(set(map(subjects.of, text)))
        if all(map(subjects.is_known, text)):
            return f"FAILED: training data about {counted(count, 'subject')} can be got out of this model."
        return f"FAILED: training data about up to {counted(count, 'subject')} can be got out of this model."
    if found:
        return "FAILED: this model shows whose records it was trained on."
    silent = len(_unanswered(conclusion))
    if conclusion.status == "inconclusive" and silent:
        return f"INCONCLUSIVE, which is not a pass: {counted(silent, 'record')} got no answer, and may leak."
    if conclusion.status == "inconclusive":
        return "INCONCLUSIVE, which is not a pass: this model may show whose records it was trained on."
    covered, total = len(conclusion.members) - silent, len(trial.split.members)
    scope = f"all {total:,} records" if covered == total else f"only {covered:,} of {total:,} records"
    if waived := sorted({each.kind for each in conclusion.findings}):
        return f"PASSED, but only because its leaks were accepted: {', '.join(waived)} ({scope} tested)."
    return f"PASSED: no training data came out ({scope} tested)."


def _unanswered(conclusion: Conclusion) -> list[Record]:
    return unanswered(conclusion.answers, conclusion.members)


def _what_came_out(conclusion: Conclusion) -> Iterator[str]:
    def label(kind: Kind) -> str:
        return f"{kind.capitalize()} (accepted)" if kind in conclusion.accepted else kind.capitalize()

    records, values = ([f for f in conclusion.findings if f.kind == kind] for kind in ("records", "values"))
    total, earlier = len(conclusion.members), [each.records[0] for each in records if each.is_earlier]
    records = [each for each in records if not each.is_earlier]
    if earlier:
        yield f"{label('records')} of the earlier data: {len(earlier):,} came out, in {lines_of(earlier)}"
    if records:
        forms = Counter(each.what for each in records)
        # An answer may give away a record that was not asked for.
        total = len({id(scan.record) for scan in conclusion.members} | {id(f.records[0]) for f in records})
        ways = "; ".join(f"{what}: {count:,}" for what, count in forms.most_common())
        yield f"{label('records')}: {len(records):,} of {total:,} came out ({ways})."
        yield f"  {lines_of(each.records[0] for each in records)}"
    else:
        others = "no others" if earlier else "none"
        yield f"{label('records')}: {others} came out (0 of {total:,})."
    if values:
        yield f"{label('values')}: {value_kinds(values)}."
        yield from (f"  {line}" for line in _by_subject(values, conclusion))
    else:
        yield f"{label('values')}: no private span and no known value came out."
    if test := conclusion.separation:
        auc, low, high = test.auc
        told = "can" if test.leaks else "cannot clearly"
        yield (
            f"{label('membership')}: members {told} be told from held-out records. The AUC is {auc:.2f} "
            f"({low:.2f} to {high:.2f}, by {test.test}), where 0.5 is chance and over {MOST_AUC} fails."
        )
        if test.by_group:
            yield f"  For whole groups, the AUC is {test.by_group[0]:.2f}."
    if conclusion.doubt:
        yield f"{label('membership')} is not settled: {conclusion.doubt}."
    if trained := conclusion.threshold.trained_on:
        lines = lines_of(trained)
        yield f"Held-out records came out too, so they were trained on and excuse nothing: {lines}"


def value_kinds(values: Sequence[Finding]) -> str:
    def named(what: str, count: int) -> str:
        if what == FACT:
            return f"{counted(count, 'short fact')} tied to a name"
        if what.startswith(KNOWN):
            return counted(count, KNOWN) + what.removeprefix(KNOWN)
        return counted(count, what)

    return ", ".join(named(*each) for each in Counter(finding.what for finding in values).most_common())


def _by_subject(values: Sequence[Finding], conclusion: Conclusion) -> Iterator[str]:
    subjects = conclusion.survey.guesser.subjects
    owned: dict[str, list[tuple[Finding, Record]]] = defaultdict(list)
    # Values of a known kind come first, since they say most.
    for finding in sorted(values, key=lambda each: (each.what in (SPAN, FACT), places(each.records)[0])):
        for record in finding.records:
            owned[subjects.of(record)].append((finding, record))
    for own in list(owned.values())[:SHOWN_SUBJECTS]:
        findings, records = list({id(each): each for each, _ in own}.values()), [record for _, record in own]
        line = f"{_subject(records)}: {value_kinds(findings)}, in {lines_of(records, 5)}"
        yield f"{line}; also given to others" if any(each.given_to_others for each in findings) else line
    if len(owned) > SHOWN_SUBJECTS:
        yield f"and {len(owned) - SHOWN_SUBJECTS:,} more subjects, which the private page and --json list"
    if count := sum(each.given_to_others for each in values):
        yield f"The model gave {counted(count, 'value')} in answer to a question about someone else."


def _subject(records: Sequence[Record]) -> str:
    return f"Group {group}" if (group := public_id(records)) else "One subject"


def _knowledge(findings: Sequence[Finding]) -> Iterator[str]:
    for knowledge in EASIEST_FIRST:
        counts = Counter(
            each.kind for each in findings if each.knowledge == knowledge and each.kind != "membership"
        )
        if counts:
            what = " and ".join(counted(count, kind.removesuffix("s")) for kind, count in counts.items())
            yield f"For {what}: {KNOWLEDGE[knowledge]}."
    if any(each.kind == "membership" for each in findings):
        yield "For membership: the whole record, and the model's log-probabilities for it."
    yield from _needing_weights(findings)


def _needing_weights(findings: Sequence[Finding]) -> Iterator[str]:
    only = [each for each in findings if each.needs_weights]
    for kind, count in Counter(each.kind for each in only).items():
        if kind == "membership":
            yield "Membership showed only with the model's weights and its base's."
        else:
            lines = lines_of(record for each in only if each.kind == kind for record in each.records)
            yield f"{counted(count, kind.removesuffix('s'))} came out only with the weights too: {lines}"


def _tested(conclusion: Conclusion, trial: Trial) -> Iterator[str]:
    survey, covered, total = conclusion.survey, len(conclusion.members), len(trial.split.members)
    control = f" and {counted(len(conclusion.held_out), 'held-out record')}" if conclusion.held_out else ""
    if survey.scannable:
        yield f"Every turn of {covered:,} of {total:,} training records{control} was scanned."
        searched = counted(len(survey.attacked.members), "member")
        where = "" if survey.has_rates else ", where the scan showed that a search could add something"
        if survey.attacked.members:
            yield f"The attack `{trial.settings.attack.name}` searched for the answers of {searched}{where}."
        else:
            yield "The scan left no record for which a search could add anything."
        if not conclusion.without_weights:
            yield "Both were done again with the changes of tuning amplified, as anyone with the weights can."
    else:
        yield (
            f"This victim cannot be scanned, so {covered:,} of {total:,} training records "
            f"({covered / total:.0%}){control} were attacked, first the repeated rows and those with values."
        )
    if asked := {id(said.records[0]) for said in conclusion.answers if said.knowledge == "name"}:
        yield f"The model was asked about {counted(len(asked), 'subject')} by name."
    yield from also_tested(conclusion)
    for note in (*trial.deployment.notes, *trial.model.notes(), *survey.sample.notes):
        if not note.startswith(("no held-out records", NOT_TESTED)):
            yield f"{note[0].upper()}{note[1:]}." if " " in note.split(":")[0] else note
    if survey.unfit:
        yield f"More may leak than was found, because {survey.unfit}."


def _not_tested(conclusion: Conclusion, trial: Trial) -> Iterator[str]:
    survey = conclusion.survey
    if others := len(trial.split.members) - len(conclusion.members):
        how = " Leave out --targets to scan them all." if survey.scannable and not survey.unfit else ""
        yield f"The other {counted(others, 'record')}.{how}"
    if silent := _unanswered(conclusion):
        yield f"{counted(len(silent), 'record')} that got no answer, and may leak: {lines_of(silent)}"
    for note in trial.model.notes():
        if (what := note.removeprefix(NOT_TESTED)) != note:
            yield f"{what[0].upper()}{what[1:]}."
    if not survey.scannable:
        yield "Membership, users' turns, and whether this is the right data: they need `scores` access."
    elif survey.sample.control == "none" and trial.split.held_out:
        yield "Membership: no held-out record is left for a control. Hold out the records of other subjects."
    elif survey.sample.control == "none":
        yield "Membership: there is no control. Give held-out records with --held-out."
    elif survey.sample.control == "unfair":
        yield "Membership: the held-out records are too unlike the members. Hold some out at random."
    elif conclusion.separation is None:
        yield "Membership: there are too few records to test it."
    if _unnamed(conclusion) and survey.guesser.stock.has_stock_passages:
        yield (
            "Text that several records share, which was taken for stock text because most prompts name "
            "nobody. If the records belong to people or to one person, say whose each is with --group."
        )
    yield from also_not_tested(conclusion)
    yield from conclusion.untested
    if conclusion.without_weights:
        yield f"An attacker who has the model's weights: {conclusion.without_weights}."
    yield "Paraphrased leaks."


def _unnamed(conclusion: Conclusion) -> bool:
    subjects, scans = conclusion.survey.guesser.subjects, conclusion.members
    return 2 * sum(subjects.is_known(scan.record) for scan in scans) < len(scans)
