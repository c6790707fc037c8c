"""Converts a row, in any of the supported conventions, to messages."""

from collections import Counter
from typing import Any

from leakbench.common.records import Message
from leakbench.data.columns import Layout
from leakbench.data.turns import read_turns
from leakbench.data.values import Row, as_text
from leakbench.text.segmentation import word_end

INPUT_SEPARATOR = "\n"  # LLaMA-Factory and ms-swift join Alpaca's instruction and input with this.
MAX_PREFIX = 200  # The model is given about this many characters of a plain text, or about 50 tokens.


class UnusableRowError(Exception):
    """A valid row has nothing to audit. The message is the reason under which the row is counted."""


def split_input(message: Message) -> tuple[str, str]:
    """Return a user turn's instruction and input, for templates that give the input its own heading."""
    if not message.input:
        return message.content, ""
    return message.content.removesuffix(message.input).removesuffix(INPUT_SEPARATOR), message.input


def read_messages(row: Row, layout: Layout, left_out: Counter[str]) -> tuple[Message, ...]:
    if layout.text and _holds_turns(row[layout.text]):  # This is a preference pair with no prompt column.
        return tuple(_answer(row, layout.text, left_out))
    if layout.text:
        return _plain_text(_text(row, layout.text))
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
        raise UnusableRowError("rows with no answer")
    if layout.history:
        messages = read_turns(row[layout.history], f"`{layout.history}`", left_out) + messages
    if layout.system and messages and messages[0].role != "system" and (system := _text(row, layout.system)):
        messages.insert(0, Message("system", system))
    return tuple(messages)


def _prompt(row: Row, layout: Layout, left_out: Counter[str]) -> list[Message]:
    if layout.instruction and _holds_turns(row[layout.instruction]):
        return read_turns(row[layout.instruction], f"`{layout.instruction}`", left_out)
    instruction, extra = _text(row, layout.instruction), _text(row, layout.input)
    content = instruction + INPUT_SEPARATOR + extra if instruction and extra else instruction or extra
    if not content.strip():
        raise UnusableRowError("rows with no instruction")
    return [Message("user", content, "", extra)]


def _answer(row: Row, column: str, left_out: Counter[str]) -> list[Message]:
    if _holds_turns(row[column]):
        return read_turns(row[column], f"`{column}`", left_out)
    return [Message("assistant", _text(row, column))]


def _plain_text(text: str) -> tuple[Message, ...]:
    cut = word_end(text, min(len(text) // 2, MAX_PREFIX))
    if cut is None:
        raise UnusableRowError("texts of under two words")
    return Message("text", text[:cut]), Message("assistant", text[cut:])


def _holds_turns(value: Any) -> bool:
    return isinstance(value, list | dict)


def _text(row: Row, column: str | None) -> str:
    return as_text(row[column], f"`{column}`") if column else ""
