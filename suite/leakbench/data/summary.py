"""Describes what was read from a file, in figures and with no record text."""

from collections import Counter
from statistics import median_low

from leakbench.common.records import counted
from leakbench.data.dataset import Dataset


def summary(dataset: Dataset) -> list[str]:
    records = dataset.records
    messages = [message for record in records for message in record.messages]
    answers = [record.messages[pair.turn] for record in records for pair in record.pairs()]
    files = len({source for record in records for source, _ in record.places})
    lengths = [len(answer.text) + len(answer.reasoning) for answer in answers]
    roles = Counter(message.role for message in messages)
    lines = [
        f"read {counted(len(records), 'record')}" + (f" from {files:,} files" if files > 1 else ""),
        "columns: " + ", ".join(f"{part} from `{column}`" for part, column in dataset.columns),
        "turns: " + ", ".join(f"{count:,} {role}" for role, count in roles.items()),
        f"answers: {len(answers):,}, with a median of {counted(median_low(lengths), 'character')} "
        f"and at most {max(lengths):,}",
    ]
    if reasoning := sum(bool(answer.reasoning) or "</think>" in answer.content for answer in answers):
        lines.append(f"answers with reasoning: {reasoning:,}")
    if calls := sum(bool(answer.tool_calls) for answer in answers):
        lines.append(f"answers with tool calls: {calls:,}")
    if groups := {group for record in records for group in (record.group, *record.other_groups) if group}:
        lines.append(f"groups: {len(groups):,}")
    if most := max(len(record.repeats) for record in records):
        lines.append(f"the most repeated row occurs {most + 1:,} times")
    return lines
