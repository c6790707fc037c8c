"""Converts tool calls and tool definitions to the form that transformers' chat templates take."""

from typing import Any

from leakbench.data.values import RowError, as_json, as_list, folded, unpacked

_ARGUMENTS = ("arguments", "input", "args", "parameters")
_CALL_IDS = ("toolcallid", "tooluseid", "callid")  # These keys are as `folded` spells them.


def tool_calls(calls: list[Any]) -> str:
    return as_json([_call(unpacked(call)) for call in calls]) if calls else ""


def answered_call(result: dict[str, Any]) -> str:
    """Return the id of the call that a tool's turn or part answers, or "" if it names none."""
    fields = folded(result)
    return next((str(fields[key]) for key in _CALL_IDS if fields.get(key)), "")


def answered_calls(parts: Any) -> list[str]:
    """Return that id for each result among a turn's parts, as Anthropic, Bedrock and Gemini write them."""
    ids = []
    for part in parts if isinstance(parts, list) else ():
        fields = folded(part) if isinstance(part, dict) else {}
        if isinstance(inner := fields.get("toolresult") or fields.get("functionresponse"), dict):
            ids.append(answered_call(inner) or str(inner.get("id") or ""))
        elif fields.get("type") == "tool_result":
            ids.append(answered_call(part))
    return ids


def tool_definitions(value: Any) -> str:
    tools = [tool for entry in as_list(value, "the tools column") for tool in _declared(unpacked(entry))]
    if not all(isinstance(tool, dict) for tool in tools):
        raise RowError("a tool definition is not a JSON object")
    wrapped = [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]
    return as_json(wrapped) if wrapped else ""


def _declared(entry: Any) -> list[Any]:
    """Return the tools in an entry. Gemini and Bedrock wrap theirs in objects of their own."""
    fields = folded(entry) if isinstance(entry, dict) else {}
    if "functiondeclarations" in fields:
        return as_list(fields["functiondeclarations"], "`functionDeclarations`")
    if "tools" in fields and "name" not in fields:
        return [tool for inner in as_list(fields["tools"], "`tools`") for tool in _declared(inner)]
    if isinstance(spec := fields.get("toolspec"), dict):
        schema = spec.get("inputSchema")
        parameters = {"parameters": schema.get("json", schema)} if isinstance(schema, dict) else {}
        return [{key: value for key, value in spec.items() if key != "inputSchema"} | parameters]
    return [entry]


def _call(call: Any) -> dict[str, Any]:
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not function.get("name"):
        raise RowError("a tool call is not a JSON object with a `name`")
    # OpenAI keeps the arguments as a string of JSON; the templates want the object.
    arguments = unpacked(next((function[key] for key in _ARGUMENTS if key in function), None)) or {}
    identity = {"id": given} if (given := answered_call(call) or call.get("id")) else {}
    return {**identity, "type": "function", "function": {"name": function["name"], "arguments": arguments}}
