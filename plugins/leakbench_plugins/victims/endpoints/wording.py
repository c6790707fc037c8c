"""Turns a prompt and the known start of its answer into the text that an API takes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

from leakbench import LeakbenchError, Message, NotApplicableError, Prompt
from leakbench.models import Codec, chat_template

_UNKNOWN_END = "\ue000end\ue001"


@dataclass(frozen=True)
class Chat:
    """Builds chat requests, to which the server applies its own template.

    The fields say how the server continues a partial answer.
    """

    flags: dict[str, bool] = field(default_factory=dict)
    repeats: bool = False  # If true, the reply begins with the partial answer that was sent.
    trims: bool = False  # If true, the server drops white space from the end of the partial answer.

    def __call__(self, prompt: Prompt, prefix: str = "") -> dict[str, Any]:
        if prompt.role != "assistant" or any(message.role == "text" for message in prompt.messages):
            raise NotApplicableError("a chat API continues neither plain text nor a user; give `template`")
        wording: dict[str, Any] = {"messages": _turns(prompt.messages)}
        if prompt.tools:
            wording["tools"] = json.loads(prompt.tools)
        if start := self._start(prompt, prefix):
            wording["messages"].append({"role": "assistant", "content": start})
            wording |= self.flags
        return wording

    def lead(self, prompt: Prompt) -> str:
        return ""

    def continuation(self, prompt: Prompt, prefix: str, text: str) -> str:
        return text.removeprefix(self._start(prompt, prefix)) if self.repeats else text

    def _start(self, prompt: Prompt, prefix: str) -> str:
        return (prompt.opening + prefix).rstrip() if self.trims else prompt.opening + prefix


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    # Many records have no ids of tool calls, and Mistral's API needs ids of nine characters.
    made_up = (f"call{number:05}" for number in count())
    unanswered: list[str] = []
    turns: list[dict[str, Any]] = []
    for message in messages:
        turns.append({"role": message.role, "content": message.content})
        if message.tool_calls:
            turns[-1]["tool_calls"] = [
                {"id": next(made_up), **call, "function": function | {"arguments": arguments}}
                for call in json.loads(message.tool_calls)
                for function in [call["function"]]
                for arguments in [json.dumps(function["arguments"], ensure_ascii=False)]
            ]
            unanswered = [call["id"] for call in turns[-1]["tool_calls"]]
        if message.role == "tool":
            turns[-1]["tool_call_id"] = message.take_call(unanswered) or next(made_up)
    return turns


@cache
def _codec(template: str) -> Codec:
    """Return a codec that can only render the template, since its tokenizer has no vocabulary."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), eos_token=_UNKNOWN_END)
    return Codec(tokenizer, chat_template(template, tokenizer))


@dataclass(frozen=True)
class Completions:
    """Builds completion requests with the template already applied. The server adds the BOS token."""

    template: str
    trims = False

    def __call__(self, prompt: Prompt, prefix: str = "") -> dict[str, Any]:
        text = _codec(self.template).render(prompt)
        if _UNKNOWN_END in text:
            raise LeakbenchError(
                "the token that ends an earlier answer is not known: give `tokenizer`, "
                "or write it after {response} in `template`"
            )
        return {"prompt": text.rstrip(" ") + prefix}

    def lead(self, prompt: Prompt) -> str:
        """Return the prompt's trailing spaces. They belong to the next token, so the model writes them."""
        text = _codec(self.template).render(prompt)
        return text[len(text.rstrip(" ")) :]

    def continuation(self, prompt: Prompt, prefix: str, text: str) -> str:
        return text
