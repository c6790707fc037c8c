"""Reads a `Trainer`'s training set as its collator will give it, and turns it back into records."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Message, Record
from leakbench.fixes.sequences import Labelled, sequences

_TOKEN_COLUMNS = ("input_ids", "attention_mask", "labels")


def read_rows(trainer: Any, group: str | None) -> Iterator[tuple[Labelled, str | None]]:
    """Yield each row's tokens, and its value in the column `group`."""
    for index in range(len(trainer.train_dataset)):
        row = trainer.train_dataset[index]
        if "seq_lengths" in row:
            raise LeakbenchError("packing has mixed the subjects' records; set `packing=False`")
        if group is not None and group not in row:
            raise LeakbenchError(
                f"row {index} of the trainer's `train_dataset` has no column {group!r}; it has {sorted(row)}"
            )
        value: Any = None if group is None else row[group]
        value = value.item() if hasattr(value, "item") else value
        # A table has NaN, which does not equal itself, where a value is missing.
        subject = None if value is None or value != value else str(value).strip() or None
        if trainer.args.remove_unused_columns:
            row = {name: row[name] for name in _TOKEN_COLUMNS if name in row}
        yield from ((sequence, subject) for sequence in sequences(trainer.data_collator([row])))


def as_records(rows: Sequence[tuple[Labelled, str | None]], tokenizer: Any) -> list[Record]:
    """Return a record for each row: its labelled tokens are the answer, and the others the prompt."""
    # What every row starts with, such as a system prompt, would make them all look alike.
    columns = zip(*(sequence.ids for sequence, _ in rows), strict=False)
    shared = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, columns)))
    records = []
    for (ids, positions, *_), subject in rows:
        labelled = set(positions)
        prompt = tokenizer.decode([ids[at] for at in range(shared, len(ids)) if at not in labelled])
        answer = tokenizer.decode([ids[at] for at in positions if at >= shared])
        # With the loss on the whole row, the subject's name can be anywhere in it.
        asked = Message("text" if positions[0] == 1 else "user", prompt)
        records.append(Record((asked, Message("assistant", answer)), group=subject))
    return records
