"""Reads a turn's content from the typed parts of OpenAI, Anthropic, Gemini and Bedrock."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from leakbench.data.values import RowError, as_json, as_list, as_text, folded

# Kinds and keys are in lower case and have no underscores, so that `toolUse` and `tool_use` are the same.
_TEXT = ("text", "inputtext", "outputtext", "refusal")
_REASONING = ("reasoning", "thinking", "reasoningcontent", "reasoningtext", "thought", "think", "summarytext")
_CALLS = ("toolcall", "tooluse", "functioncall")
_RESULTS = ("toolresult", "functionresponse")
_MEDIA = ("image", "audio", "video", "file", "document", "inlinedata", "redacted", "cachepoint", "signature")
_WHAT = "a part of its content"


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[Any] = field(default_factory=list)
    results: list[str] = field(default_factory=list)


def read_parts(value: Any, left_out: Counter[str]) -> Content:
    content = Content()
    for part in as_list(value, "its content") if isinstance(value, list | dict) else [value]:
        if isinstance(part, dict):
            _add(part, content, left_out)
        else:
            content.texts.append(as_text(part, _WHAT))
    return content


def text_of_parts(value: Any, left_out: Counter[str]) -> str:
    """Return all the text of a value that is text, parts, or an object with `parts`."""
    if isinstance(value, dict):
        inner = folded(value)
        value = inner.get("parts", inner.get("content", value))
    content = read_parts(value, left_out)
    return "".join(content.reasoning + content.texts)


def are_text_parts(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(part, dict) and part.get("type") in ("text", "input_text", "output_text") for part in value
    )


def _add(spelt: dict[str, Any], content: Content, left_out: Counter[str]) -> None:
    part = folded(spelt)
    kind = as_text(part.get("type"), "a part's type").strip().lower().replace("_", "")
    # Gemini and Bedrock give no type. The part's one key says what it is.
    named = kind or next((key for key in (*_REASONING, *_CALLS, *_RESULTS) if part.get(key)), "")
    if named in _REASONING:
        keys = ("text", named, "reasoningtext", "value", "content", "summary")
        found = next((part[key] for key in keys if isinstance(part.get(key), str | list | dict)), None)
        if found is None and part.keys() - {"type", "id", "signature", "encryptedcontent", named}:
            raise RowError("a part that holds reasoning has no `text`")
        content.reasoning.append(text_of_parts(found, left_out))
    elif "text" in part:
        content.texts.append(as_text(part["text"], _WHAT))
    elif named in _CALLS:
        content.calls.append(part.get("value") or part.get(named) or spelt)
    elif named in _RESULTS:
        content.results.append(_result(part.get(named, part), left_out))
    elif named in (*_TEXT, "") and (
        key := next((k for k in ("value", "content", *_TEXT) if k in part), None)
    ):
        content.texts.append(as_text(part[key], _WHAT))
    elif "json" in part:
        content.texts.append(as_json(part["json"]))
    elif any(word in name for name in ([kind] if kind else part) for word in _MEDIA):
        left_out["message parts that are not text"] += 1
    else:
        raise RowError("a part of its content has no `text`, and is not of a kind that is known")


def _result(result: Any, left_out: Counter[str]) -> str:
    if not isinstance(result, dict):
        return tool_output(result, left_out)
    return tool_output(
        next((result[k] for k in ("content", "response", "value") if k in result), result), left_out
    )


def tool_output(value: Any, left_out: Counter[str]) -> str:
    """Return a tool's output, which is text, parts or any JSON value."""
    if not isinstance(value, list | dict):
        return as_text(value, "its content")
    parts = as_list(value, "its content")
    bare = isinstance(value, list) and all(
        isinstance(p, dict) and [*folded(p)] in (["text"], ["json"]) for p in parts
    )
    if bare or all(isinstance(part, dict) and _is_typed(part) for part in parts):
        return "".join(read_parts(parts, left_out).texts)
    return as_json(value)


def holds_results(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(part, dict) and (part.get("type") == "tool_result" or folded(part).keys() & _RESULTS)
        for part in value
    )


def _is_typed(part: dict[str, Any]) -> bool:
    """Return whether the object is a part, and not a tool's own data that happens to have a `type`."""
    kind = str(part.get("type")).lower()
    return kind.replace("_", "") in _TEXT or kind.removeprefix("input_").startswith(
        ("image", "audio", "video")
    )
