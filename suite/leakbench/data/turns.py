"""Reads the turns of a conversation from messages with roles, ShareGPT turns or pairs of texts."""

from collections import Counter
from itertools import chain, repeat
from typing import Any

from leakbench.common.records import Message, Role
from leakbench.data.parts import holds_results, read_parts, text_of_parts, tool_output
from leakbench.data.tools import answered_call, answered_calls, tool_calls
from leakbench.data.values import RowError, as_list, as_text, folded

CALLERS = ("function_call", "tool_call")  # These roles mark assistant turns whose whole content is a call.
ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(
        ("assistant", "gpt", "chatgpt", "bing", "bard", "bot", "chatbot", "model", "ai", *CALLERS),
        "assistant",
    ),
    **dict.fromkeys(
        ("tool", "observation", "function", "function_response", "tool_response", "ipython"), "tool"
    ),
}
# These keys are as `folded` spells them.
_SPEAKER = ("role", "from", "author", "speaker")
_CONTENT = ("content", "value", "text", "parts", "message", "refusal")
_CALLS = ("toolcalls", "functioncall")
_REASONING = (
    "reasoningcontent",
    "reasoning",
    "thinking",
    "thought",
    "thoughts",
    "analysis",
    "cot",
    "toolplan",
)
_KNOWN = frozenset(
    (*_SPEAKER, *_CONTENT, *_CALLS, *_REASONING, "name", "id", "toolcallid", "type", "candidates")
)


def read_turns(value: Any, what: str, left_out: Counter[str]) -> list[Message]:
    messages: list[Message] = []
    for number, turn in enumerate(as_list(value, what), 1):
        try:
            messages += _turn(turn, left_out)
        except RowError as error:
            raise RowError(f"turn {number} of {what}: {error}") from None
    return messages


def are_turns(value: Any) -> bool:
    """Return whether a value in a column that may also hold text is meant as turns, and is not other JSON."""
    return isinstance(value, list | dict) and all(
        map(_is_turn, value if isinstance(value, list) else [value])
    )


def _is_turn(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    keys = folded(value, keep_empty=True).keys()
    if keys & {"role", "from"}:
        return bool(keys & {*_CONTENT, *_CALLS})
    return keys <= ROLES.keys() and bool(keys & {"assistant", "gpt", "human"})


def _turn(turn: Any, left_out: Counter[str]) -> list[Message]:
    if isinstance(turn, list) and len(turn) == 2:
        turn = {"user": turn[0], "assistant": turn[1]}
    if not isinstance(turn, dict):
        raise RowError("it is neither an object nor a pair of texts")
    # Nearly every turn is this simple, and needs none of the work below.
    if (
        len(turn) == 2
        and isinstance(text := turn.get("content"), str)
        and turn.get("role") in ("user", "assistant", "system")
    ):
        return [Message(turn["role"], as_text(text, "its content"))]
    fields = folded(turn)
    if speaker := fields.get("role") or fields.get("from"):
        return _messages(speaker, turn, left_out)
    # Keys are read in the order of ROLES, because writers that sort keys put `assistant` before `human`.
    said = [
        Message(role, as_text(fields[key], "its content"))
        for name, role in ROLES.items()
        if (key := name.replace("_", "")) in fields
    ]
    if said:
        reasoning = _reasoning(fields, left_out)
        return [m._replace(reasoning=reasoning) if m.role == "assistant" else m for m in said]
    # Gemini takes a turn with no role as the user's.
    if speaker := fields.get("author") or fields.get("speaker") or ("parts" in fields and "user"):
        return _messages(speaker, turn, left_out)
    raise RowError("it has no `role`, `from` or `human` key")


def _messages(speaker: Any, turn: dict[str, Any], left_out: Counter[str]) -> list[Message]:
    """Return the turn's message, after one for each tool result that it holds."""
    speaker = as_text(speaker, "the role").strip().lower()
    if speaker not in ROLES:
        raise RowError(f"its role is not one of {', '.join(ROLES)}")
    role, fields = ROLES[speaker], folded(turn)
    if "candidates" in fields:
        fields |= _preferred(fields["candidates"])
    value = next((fields[key] for key in _CONTENT if fields.get(key, "") != ""), None)
    listed = next((as_list(fields[key], "`tool_calls`") for key in _CALLS if fields.get(key)), [])
    reasoning = _reasoning(fields, left_out) if role == "assistant" else ""
    others = [
        item
        for key, item in fields.items()
        if key not in _KNOWN and item and isinstance(item, str | list | dict)
    ]
    if value is None and not listed and not reasoning:
        # An empty turn is one that says so. Otherwise its text is under a key that we do not know.
        if not folded(turn, keep_empty=True).keys() & {*_CONTENT} or any(map(_is_prose, others)):
            raise RowError(
                "it has no text under `content`, `value`, `text` or `parts`; rename the key that holds it"
            )
    elif any(map(_is_prose, others)):
        left_out["fields of turns that hold other text"] += 1
    if speaker in CALLERS:
        return [Message(role, "", tool_calls(as_list(value, "the tool call") or listed), reasoning=reasoning)]
    if role == "tool" and not holds_results(value):
        return [Message(role, tool_output(value, left_out), call_id=answered_call(turn))]
    content = read_parts(value, left_out)
    text, calls = "".join(content.texts), tool_calls(listed + content.calls)
    reasoning = reasoning or "\n\n".join(filter(str.strip, content.reasoning))
    ids = chain(answered_calls(value) if content.results else (), repeat(""))
    results = [Message("tool", result, call_id=next(ids)) for result in content.results]
    if results and not (text or calls or reasoning):
        return results
    return [*results, Message(role, text, calls, reasoning=reasoning)]


def _reasoning(fields: dict[str, Any], left_out: Counter[str]) -> str:
    given = (fields[key] for key in _REASONING if isinstance(fields.get(key), str | list | dict))
    return next(filter(str.strip, (text_of_parts(value, left_out) for value in given)), "")


def _is_prose(value: Any) -> bool:
    """Return whether the value looks like something said, and not like an id, a time or a tag."""
    return isinstance(value, str) and (not value.isascii() or (" " in value.strip() and value[0].isalpha()))


def _preferred(candidates: Any) -> dict[str, Any]:
    """Return the preferred one of the answers in Bedrock's preference format."""
    for candidate in as_list(candidates, "`candidates`"):
        if isinstance(candidate, dict) and folded(candidate).get("preferencelabel") == "preferred":
            return {"content": candidate.get("content")}
    raise RowError("none of its `candidates` has the `preferenceLabel` preferred")
