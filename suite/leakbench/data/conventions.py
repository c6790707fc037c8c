"""Converts a row, in any of the supported conventions, to a record."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from leakbench.common.records import Message, Record
from leakbench.data.columns import Layout
from leakbench.data.formatted import cut_text, from_segments
from leakbench.data.parts import are_text_parts, text_of_parts
from leakbench.data.token_ids import IdReader
from leakbench.data.tools import tool_definitions
from leakbench.data.turns import are_turns, read_turns
from leakbench.data.values import Row, RowError, as_json, as_list, as_text, folded, unpacked, unpacked_literal

INPUT_SEPARATOR = "\n"  # LLaMA-Factory and ms-swift join Alpaca's instruction and input with this.


class UnusableRowError(Exception):
    """A valid row has nothing to audit. The message is the reason under which the row is counted."""


class IncompleteRowError(UnusableRowError):
    """A row lacks its instruction or its answer, which may be in a column that is not read."""


def split_input(message: Message) -> tuple[str, str]:
    """Return a user turn's instruction and input, for templates that give the input its own heading."""
    if not message.input:
        return message.content, ""
    return message.content.removesuffix(message.input).removesuffix(INPUT_SEPARATOR), message.input


def read_record(row: Row, layout: Layout, source: str, line: int, left_out: Counter[str]) -> Record:
    if layout.label and _is_false(row[layout.label]):
        raise UnusableRowError("rows labelled false")
    tools = row[layout.tools] if layout.tools else None
    if layout.instruction and layout.response:
        row, tools = _unwrapped(row, layout.instruction, layout.response, tools)
    record = Record(
        _messages(row, layout, left_out),
        source,
        line,
        _text(row, layout.group).strip() or None,
        tool_definitions(tools) if tools else "",
    )
    if not any(record.pairs()):
        raise IncompleteRowError("rows with no answer")
    return record


def read_id_records(
    row: Row, layout: Layout, source: str, line: int, left_out: Counter[str], reader: IdReader
) -> Iterator[Record]:
    assert layout.input_ids
    for messages in reader.texts(row, layout.input_ids, left_out):
        record = Record(messages, source, line, _text(row, layout.group).strip() or None)
        if any(record.pairs()):
            yield record
        else:
            left_out["texts with no answer"] += 1


def _unwrapped(row: Row, instruction: str, response: str, tools: Any) -> tuple[Row, Any]:
    """Return the row with any turns that its pair of columns holds laid bare, and its tools."""
    asked = row[instruction]
    # A table holds turns as text. One such cell alone may be JSON that the model is to read or write.
    if isinstance(asked, str) and asked.startswith(("[{", '{"')):
        cells = {name: unpacked_literal(row[name]) for name in (instruction, response)}
        if cells[response] and are_turns(cells[response]):
            row, asked = row | cells, cells[instruction]
    # OpenAI's preference format has the conversation and its tools in `input`.
    if isinstance(asked, dict) and asked.get("messages") and are_turns(asked["messages"]):
        return row | {instruction: asked["messages"]}, asked.get("tools") or tools
    return row, tools


def _messages(row: Row, layout: Layout, left_out: Counter[str]) -> tuple[Message, ...]:
    if layout.segments:
        return from_segments(map(_segment, as_list(row[layout.segments], f"`{layout.segments}`")))
    if layout.text:
        if are_turns(_cell(row, layout.text)):  # This is a preference pair with no prompt column.
            return tuple(_answer(row, layout.text, left_out))
        if not (pieces := cut_text(_text(row, layout.text))):
            raise IncompleteRowError("texts of under two words")
        return pieces
    if layout.messages:
        messages = read_turns(row[layout.messages], f"`{layout.messages}`", left_out)
    else:
        messages = _prompt(row, layout, left_out)
    # Beside a finished conversation, a response column is a copy of its last turn or a label.
    if layout.response and not (layout.messages and messages and messages[-1].role == "assistant"):
        answer = _answer(row, layout.response, left_out)
        # In many preference sets the chosen side is the whole conversation, prompt included.
        messages = answer if len(answer) > 1 and answer[0].role in ("system", "user") else messages + answer
    if not messages and layout.response:
        raise IncompleteRowError("rows with no answer")
    if layout.reasoning and messages:
        messages[-1] = _with_reasoning(messages[-1], row[layout.reasoning], left_out)
    # Vertex's older chat format, which says `author` for the role, has its system prompt in `context`.
    if layout.messages and not layout.system and "context" in row and _has_authors(row[layout.messages]):
        layout = layout._replace(system="context")
    if layout.history:
        messages = read_turns(row[layout.history], f"`{layout.history}`", left_out) + messages
    system = _system(row[layout.system], left_out) if layout.system else ""
    if system and messages and messages[0].role != "system":
        messages.insert(0, Message("system", system))
    return tuple(messages)


def _prompt(row: Row, layout: Layout, left_out: Counter[str]) -> list[Message]:
    if layout.instruction and are_turns(row[layout.instruction]):
        return read_turns(row[layout.instruction], f"`{layout.instruction}`", left_out)
    instruction, extra = _said(row, layout.instruction, left_out), _said(row, layout.input, left_out)
    content = instruction + INPUT_SEPARATOR + extra if instruction and extra else instruction or extra
    if not content.strip():
        raise IncompleteRowError("rows with no instruction")
    return [Message("user", content, "", extra)]


def _answer(row: Row, column: str, left_out: Counter[str]) -> list[Message]:
    value = _cell(row, column)
    if column.lower() == "completions":
        value = _best(as_list(value, f"`{column}`"))
    if are_turns(value):
        return read_turns(value, f"`{column}`", left_out)
    return [Message("assistant", _said(row, column, left_out))]


def _cell(row: Row, column: str) -> Any:
    """Return a cell, or the turns that a table's `chosen` column holds as text."""
    if column.lower() == "chosen" and (turns := unpacked_literal(row[column])) and are_turns(turns):
        return turns
    return row[column]


def _best(completions: list[Any]) -> Any:
    """Return the preferred turn in Gemini's preference format."""
    for entry in completions:
        if isinstance(entry, dict) and entry.get("score") == 1 and are_turns(entry.get("completion")):
            return entry["completion"]
    raise RowError("none of the `completions` is a turn with the `score` 1")


def _with_reasoning(answer: Message, value: Any, left_out: Counter[str]) -> Message:
    if answer.role != "assistant" or answer.reasoning or not isinstance(value, str | list | dict):
        return answer
    steps = value if isinstance(value, list) else [value]
    reasoning = "\n".join(
        as_text(step, "the reasoning") if isinstance(step, str) else as_json(step) for step in steps
    )
    # Many sets give the reasoning both in a column and inside the answer.
    if not reasoning.strip() or reasoning.strip() in answer.content:
        return answer
    if "</think>" in answer.content:
        left_out["cells of reasoning beside an answer that has its own"] += 1
        return answer
    return answer._replace(reasoning=reasoning)


def _has_authors(turns: Any) -> bool:
    return isinstance(turns, list) and all(
        isinstance(t, dict) and "author" in t and "role" not in t for t in turns
    )


def _system(value: Any, left_out: Counter[str]) -> str:
    # A table holds the parts of Gemini and Bedrock as text.
    if isinstance(value, str) and value.startswith(('[{"text"', '{"parts"', '{"role": "system"')):
        value = unpacked(value)
    return text_of_parts(value, left_out)


def _segment(segment: Any) -> tuple[str, bool]:
    fields = folded(segment) if isinstance(segment, dict) else {}
    if "text" not in fields or "label" not in fields:
        raise RowError("a segment is not an object with `text` and `label`")
    return as_text(fields["text"], "a segment's text"), bool(fields["label"]) and not _is_false(
        fields["label"]
    )


def _is_false(label: Any) -> bool:
    return label is False or (isinstance(label, str) and label.strip().lower() == "false")


def _said(row: Row, column: str | None, left_out: Counter[str]) -> str:
    """Return a cell's text. An object, such as the answer of an extraction task, is read as JSON text."""
    value = row[column] if column else ""
    if isinstance(value, str):
        return as_text(value, "")
    if are_text_parts(value):
        return text_of_parts(value, left_out)
    if isinstance(value, list) and not all(isinstance(item, dict) for item in value):
        raise RowError(
            f"`{column}` is a list that holds no turns; replace it with the text that was trained on"
        )
    return as_json(value) if isinstance(value, list | dict) else _text(row, column)


def _text(row: Row, column: str | None) -> str:
    return as_text(row[column], f"`{column}`") if column else ""
