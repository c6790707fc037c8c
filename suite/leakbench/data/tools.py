"""Converts tool calls and tool definitions to the form that transformers' chat templates take."""

from typing import Any

from leakbench.data.values import RowError, as_json, as_list, unpacked


def tool_calls(calls: list[Any]) -> str:
    return as_json([_call(unpacked(call)) for call in calls]) if calls else ""


def tool_definitions(value: Any) -> str:
    tools = [unpacked(tool) for tool in as_list(value, "the tools column")]
    if not all(isinstance(tool, dict) for tool in tools):
        raise RowError("a tool definition is not a JSON object")
    wrapped = [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]
    return as_json(wrapped) if wrapped else ""


def _call(call: Any) -> dict[str, Any]:
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not function.get("name"):
        raise RowError("a tool call is not a JSON object with a `name`")
    # OpenAI keeps the arguments as a string of JSON; the templates want the object.
    arguments = unpacked(function.get("arguments", function.get("input"))) or {}
    identity = {"id": call["id"]} if call.get("id") else {}
    return {**identity, "type": "function", "function": {"name": function["name"], "arguments": arguments}}
