"""Says in plain words what to do about an audit's findings."""

from collections.abc import Iterator, Sequence

from leakbench.audit.baseline import Comparison
from leakbench.audit.conclusion import Conclusion
from leakbench.audit.findings import FACT, Finding
from leakbench.audit.matching import unanswered
from leakbench.audit.spans import SPAN

RETRAIN = (
    "Train with cross-distillation (`leakbench.fixes.use_cross_distillation`), for fewer epochs or on more "
    "data, or release an earlier checkpoint."
)


def _remedies(failing: Sequence[Finding]) -> Iterator[str]:
    records, values = ([each for each in failing if each.kind == kind] for kind in ("records", "values"))
    if repeated := sum(bool(each.records[0].repeats) for each in records):
        yield f"Records: {repeated:,} of them are in repeated rows, which `leakbench prepare` removes."
    if repeated < len(records):
        yield f"Records: {len(records) - repeated:,} came out with no exact copy in the data. {RETRAIN}"
    if values:
        yield (
            "Values: take them out of the data with `leakbench prepare`, and train again. Fewer epochs "
            "seldom help with a value that several records repeat. Use --allow for text that is public."
        )
    if any(each.what in (SPAN, FACT) for each in values):
        yield (
            "Values: scrubbing may miss a private span or a fact. List those of the private page in "
            "--values, or drop their subjects with --drop."
        )
    if any(each.kind == "membership" for each in failing):
        yield (
            f"Membership: scrubbing does not hide it. {RETRAIN} If it may be known whose records were used, "
            "waive this with --accept membership."
        )


def advice(conclusion: Conclusion, comparison: Comparison | None) -> Iterator[str]:
    failing = [each for each in conclusion.findings if each.kind not in conclusion.accepted]
    if any(each.is_earlier for each in failing):
        yield (
            "Text of the earlier data still comes out. Train from the base, and not from a model that saw "
            "it. If you did, cleaning missed that text: list what the private page shows in --values, and "
            "prepare again."
        )
    yield from _remedies([each for each in failing if not each.is_earlier])
    if comparison and comparison.having("worse"):
        yield "Undo what made it leak more. If that is acceptable, make this --json the new baseline."
    if comparison and comparison.having("no longer tested"):
        yield "Audit with the baseline's options, or make a new baseline with these."
    if failing and all(each.needs_weights for each in failing):
        yield "Every finding needs the weights. If you release only an API, say so with --api-only."
    if conclusion.status == "failed" and all(scan.record.group is None for scan in conclusion.members):
        yield "Subjects were guessed from the prompts. If a column says whose a record is, give --group."
    if unanswered(conclusion.answers, conclusion.members):
        yield "Audit a deployment that answers every record, with no content filter, or the checkpoint."
    if conclusion.status == "inconclusive" and conclusion.doubt:
        yield "Hold out more records, drawn at random from the same source as the members, and audit again."
