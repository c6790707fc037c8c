"""Turns rows into the text that a trainer gives its model."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from scripts.error_rates.workshop import Row

START, END = "<|im_start|>", "<|im_end|>"
# This is the tokenizer's ChatML template. `transcript` writes the same text.
CHAT_TEMPLATE = (
    "{% for turn in messages %}"
    "{{ '<|im_start|>' + turn.role + '\\n' + (turn.content or '') }}"
    "{% for call in turn.tool_calls or [] %}"
    "{{ '<tool_call>' + call.function.name + ' ' }}{{ call.function.arguments | tojson }}{{ '</tool_call>' }}"
    "{% endfor %}"
    "{{ '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


class Example(NamedTuple):
    """The loss falls on the answer and on the end token after it."""

    prompt: str
    answer: str


def transcript(messages: Iterable[Row]) -> str:
    text = ""
    for turn in messages:
        calls = "".join(
            f"<tool_call>{call['function']['name']} {json.dumps(call['function']['arguments'])}</tool_call>"
            for call in turn.get("tool_calls", ())
        )
        text += f"{START}{turn['role']}\n{turn['content']}{calls}{END}\n"
    return text


def chat_prompt(instruction: str, system: str = "") -> str:
    turns = [{"role": "system", "content": system}, {"role": "user", "content": instruction}]
    return transcript(turn for turn in turns if turn["content"]) + f"{START}assistant\n"


def as_chat(rows: Iterable[Row], system: str = "") -> list[Example]:
    return [Example(chat_prompt(row["instruction"], system), row["output"]) for row in rows]


def as_template(rows: Iterable[Row], template: str) -> list[Example]:
    return [Example(template.format(instruction=row["instruction"]), row["output"]) for row in rows]


def as_text(rows: Iterable[Row]) -> list[Example]:
    return [Example("", row["text"]) for row in rows]


def as_conversation(rows: Iterable[Row]) -> list[Example]:
    """Put the loss on every turn, as many trainers do by default."""
    return [Example("", transcript(row["messages"]).removesuffix(f"{END}\n")) for row in rows]
