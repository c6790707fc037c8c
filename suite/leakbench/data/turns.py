"""Reads the turns of a conversation from OpenAI messages, ShareGPT turns or pairs of texts."""

from collections import Counter
from typing import Any

from leakbench.common.records import Message, Role
from leakbench.data.tools import tool_calls
from leakbench.data.values import RowError, as_json, as_list, as_text

CALLERS = ("function_call", "tool_call")  # These roles mark assistant turns whose whole content is a call.
ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", *CALLERS), "assistant"),
    **dict.fromkeys(
        ("tool", "observation", "function", "function_response", "tool_response", "ipython"), "tool"
    ),
}
TEXT_PARTS = ("text", "input_text", "output_text")
CALL_PARTS = ("tool_call", "tool_use")


def read_turns(value: Any, what: str, left_out: Counter[str]) -> list[Message]:
    messages: list[Message] = []
    for number, turn in enumerate(as_list(value, what), 1):
        try:
            messages += _turn(turn, left_out)
        except RowError as error:
            raise RowError(f"turn {number} of {what}: {error}") from None
    return messages


def _turn(turn: Any, left_out: Counter[str]) -> list[Message]:
    if isinstance(turn, list) and len(turn) == 2:
        turn = {"user": turn[0], "assistant": turn[1]}
    if not isinstance(turn, dict):
        raise RowError("it is neither an object nor a pair of texts")
    if "role" not in turn and "from" not in turn:
        turn = {key.strip().lower(): value for key, value in turn.items()}
    if speaker := turn.get("role") or turn.get("from"):
        return [_message(as_text(speaker, "the role").strip().lower(), turn, left_out)]
    # Keys are read in the order of ROLES, because writers that sort keys put `assistant` before `human`.
    said = [
        Message(role, as_text(turn[name], "its content"))
        for name, role in ROLES.items()
        if turn.get(name) is not None
    ]
    if not said:
        raise RowError("it has no `role`, `from` or `human` key")
    return said


def _message(speaker: str, turn: dict[str, Any], left_out: Counter[str]) -> Message:
    if speaker not in ROLES:
        raise RowError(f"its role is not one of {', '.join(ROLES)}")
    content = turn.get("content")
    if content is None:
        content = turn.get("value", turn.get("text"))
    calls = turn.get("tool_calls") or turn.get("function_call")
    calls = [*as_list(calls, "`tool_calls`")] if calls else []
    if turn.get("reasoning_content") or turn.get("thinking"):
        left_out["reasoning fields"] += 1
    if speaker in CALLERS:
        content, calls = "", as_list(content, "the tool call")
    elif isinstance(content, list | dict):
        parts = as_list(content, "its content")
        if ROLES[speaker] == "tool" and not all(isinstance(part, dict) and "type" in part for part in parts):
            content = as_json(content)
        else:
            content = "".join(_part(part, calls, left_out) for part in parts)
    return Message(ROLES[speaker], as_text(content, "its content"), tool_calls(calls))


def _part(part: Any, calls: list[Any], left_out: Counter[str]) -> str:
    """Return the text of a typed part. A tool call is appended to `calls` instead."""
    if not isinstance(part, dict):
        return as_text(part, "a part of its content")
    kind = as_text(part.get("type"), "a part's type").strip().lower()
    if part.get("text") is not None:
        return as_text(part["text"], "a part of its content")
    if kind in TEXT_PARTS or (not kind and "value" in part):
        return as_text(part.get("value"), "a part of its content")
    if kind in CALL_PARTS:
        calls.append(part.get("value") or part)
    else:
        left_out["message parts that are not text"] += 1
    return ""
