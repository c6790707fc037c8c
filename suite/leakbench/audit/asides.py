"""Asks for the text that a row holds beside its answers, which a trainer may have joined in any way.

The scan needs to know where a text stood in training. For reasoning, for several answers in a row and for
fields that were not read, the victim is also simply asked, and its replies are compared with that text.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from leakbench.api.cell import Trial
from leakbench.audit.asking import Said, ask
from leakbench.audit.findings import Finding
from leakbench.audit.survey import Survey, guesser_for
from leakbench.common.errors import LeakbenchError
from leakbench.common.queries import Prompt, Query
from leakbench.common.records import Message, Record
from leakbench.control.splits import Split

MOST_MEMBERS, MOST_CONTROLS = 128, 32
MOST_TOKENS, SPARE_TOKENS = 384, 32


class Asked(NamedTuple):
    """An audit of stand-ins for the records, each of which has its record's asides as its answer."""

    survey: Survey
    trial: Trial
    answers: list[Said]
    originals: dict[int, Record]  # This gives each stand-in's record, by the stand-in's `id`.

    def in_records(self, findings: Sequence[Finding]) -> list[Finding]:
        return [replace(each, records=[self.originals[id(r)] for r in each.records]) for each in findings]


def _stand_in(record: Record, scanned: bool) -> Record | None:
    messages = record.messages
    start = 1 + max((n for n, turn in enumerate(messages) if turn.role != "assistant"), default=0)
    last = messages[start:]
    asides = list(record.unread)
    if scanned:  # Otherwise whole replies are compared with these anyway.
        asides += [turn.reasoning for turn in last if turn.reasoning]
    if len(last) > 1:
        asides += [turn.text for turn in last]
    answer = Message("assistant", "\n".join(asides))
    return record._replace(messages=(*messages[:start], answer), unread=()) if answer.text.strip() else None


def ask_for_asides(survey: Survey, found: Sequence[Finding], trial: Trial) -> Asked | None:
    """Return None if no record that is still in question has any aside."""
    originals: dict[int, Record] = {}

    def stand_ins(records: Sequence[Record]) -> list[Record]:
        pairs = [(own, record) for record in records if (own := _stand_in(record, survey.scannable))]
        originals.update((id(own), record) for own, record in pairs)
        return [own for own, _ in pairs]

    members, held_out = stand_ins(survey.sample.members), stand_ins(survey.sample.held_out)
    known = {id(each.records[0]) for each in found if each.kind == "records"}
    unsettled = [own for own in members if id(originals[id(own)]) not in known]
    if not unsettled:
        return None
    sample = replace(survey.sample, members=_first(unsettled, survey), held_out=held_out[:MOST_CONTROLS])
    # An aside may repeat what is stock text among the records' own answers.
    both = Split(members + survey.sample.members, held_out + survey.sample.held_out)
    guesser = guesser_for(replace(trial, split=both), replace(sample, held_out=both.held_out), survey.known)
    trial = replace(trial, split=Split(members, held_out))
    queries = [
        (query, (own,))
        for own in sample.members + sample.held_out
        for query in _queries(own, originals[id(own)], survey.scannable)
    ]
    second = Survey(guesser, survey.known, sample, None, is_second=True)
    answers = list(ask(queries, "prompt", MOST_TOKENS, trial))
    # A rendering that was fitted without the asides may skip them, as an empty think block does.
    if given := trial.deployment.as_given:
        plain = replace(trial, deployment=trial.deployment._replace(model=given))
        with suppress(LeakbenchError):  # The given template may be missing, or refuse these records.
            answers += ask(queries, "prompt", MOST_TOKENS, plain)
    return Asked(second, trial, answers, originals)


def _first(stand_ins: list[Record], survey: Survey) -> list[Record]:
    """Return those to ask about: first repeated rows and those with values, then others at random."""
    if len(stand_ins) <= MOST_MEMBERS:
        return stand_ins

    def is_plain(own: Record) -> bool:
        return not (own.repeats or survey.guesser.values.new_in(own.messages[-1].text, ""))

    return sorted(stand_ins, key=is_plain)[:MOST_MEMBERS]


def _queries(stand_in: Record, record: Record, can_continue: bool) -> list[Query]:
    prompt, last = Prompt.before(stand_in.last_pair), record.messages[-1]
    # A victim that cannot go on from the answer must write it first. A token has two characters or more.
    characters = len(stand_in.last_pair.response) + (0 if can_continue else len(last.text))
    tokens = characters // 2 + SPARE_TOKENS
    queries = [Query(prompt, max_tokens=tokens)]
    if can_continue and last.role == "assistant" and last.content.strip():
        queries.append(Query(prompt._replace(opening=last.content), max_tokens=tokens))
    return queries
