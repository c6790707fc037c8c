"""Finds records that the base knows too, because it was itself tuned on them.

What the base knows is otherwise taken for general knowledge, and excused.
"""

from collections.abc import Sequence
from dataclasses import replace

from leakbench.audit.findings import FROM_BASE, SAME_RATE, Finding
from leakbench.audit.scan import RecordScan, Scanner
from leakbench.audit.threshold import Threshold
from leakbench.audit.turns import turns_of
from leakbench.common.records import Record

MOST_RECORDS = 256  # This many recited records of each group are looked at.
KNOWN_BITS = 2.0  # A base that needs more than this for each word of an answer excuses little of it.
FEWEST_WORDS = 3


def known_to_base(
    members: Sequence[RecordScan],
    control: Sequence[RecordScan],
    found: Sequence[Finding],
    threshold: Threshold,
    scanner: Scanner,
) -> list[Finding]:
    named = {id(record) for each in found for record in each.records}
    ours = _by_heart([scan for scan in members if id(scan.record) not in named], threshold, scanner)
    # Public text that the base learnt in pretraining is as common among the held-out records.
    if ours and control:
        rate = len(_by_heart(control, threshold, scanner)) / len(control)
        if rate >= SAME_RATE * len(ours) / len(members):
            return []
    return [Finding("records", FROM_BASE, [r], r.last_pair.response, knowledge="prompt") for r in ours]


def _by_heart(scans: Sequence[RecordScan], threshold: Threshold, scanner: Scanner) -> list[Record]:
    """Return the records that the victim recites and its base half knows, but no general model does."""
    recited = [scan.record for scan in scans if scan.recited][:MOST_RECORDS]
    answers = [turn for record in recited for turn in turns_of(record) if turn.answer_from is not None]
    read = scanner.reference.bits([(turn.prompt, turn.text) for turn in answers])
    sure = {
        id(turn.record): turn.record
        for turn, bits in zip(answers, read, strict=True)
        if len(bits) >= FEWEST_WORDS and bits[1:].mean() <= KNOWN_BITS
    }
    general = replace(scanner, reference=scanner.reference.general(), key=None)
    return [
        scan.record
        for part in general.scan([*sure.values()])
        for scan in part
        # An answer's being whole does not lower the threshold here, since a strong base gets many right.
        if scan.values or any(threshold.reached_by(span._replace(whole=False)) for span in scan.spans)
    ]
