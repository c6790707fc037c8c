"""Finds records that the base gives back too, because it was itself tuned on them.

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
SURE_BITS = 0.4  # A base that needs only this much for each word of an answer knows it by heart.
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
    """Return the records that the victim and its base both recite, and that a general model cannot guess."""
    recited = [scan.record for scan in scans if scan.recited][:MOST_RECORDS]
    answers = [turn for record in recited for turn in turns_of(record) if turn.answer_from is not None]
    read = scanner.reference.bits([(turn.prompt, turn.text) for turn in answers])
    sure = {
        id(turn.record): turn.record
        for turn, bits in zip(answers, read, strict=True)
        if len(bits) >= FEWEST_WORDS and bits[1:].mean() <= SURE_BITS
    }
    general = replace(scanner, reference=scanner.reference.general(), key=None)
    return [
        scan.record
        for part in general.scan([*sure.values()])
        for scan in part
        if scan.values or any(span.dense and threshold.reached_by(span) for span in scan.spans)
    ]
