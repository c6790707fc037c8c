"""The ways in which a trainer may have turned records into text."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leakbench.common.records import Record
from leakbench.models.codec import THINK_BLOCK, Codec
from leakbench.models.templates import KNOWN_TEMPLATES, chat_template

# These are tried beside `KNOWN_TEMPLATES`. The last three simply join a prompt and its completion.
MORE_TEMPLATES = (
    "<|user|>\n{instruction}</s>\n<|assistant|>\n{response}</s>\n",
    "<|user|>\n{instruction}<|end|>\n<|assistant|>\n{response}<|end|>\n",
    "<|start_header_id|>user<|end_header_id|>\n\n{instruction}<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n{response}<|eot_id|>",
    "<start_of_turn>user\n{instruction}<end_of_turn>\n<start_of_turn>model\n{response}<end_of_turn>\n",
    "USER: {instruction} ASSISTANT: ",
    "Q: {instruction}\nA: ",
    "### Question: {instruction}\n### Answer: ",
    "{instruction}",
    "{instruction} ",
    "{instruction}\n\n",
)
SYSTEM_PROMPTS = ("You are a helpful assistant.", "You are a helpful AI assistant.", "")
REASONING_FORMS = (
    "<think>\n{reasoning}\n</think>\n\n{answer}",
    "<think>{reasoning}</think>{answer}",
    "{reasoning}\n\n{answer}",
    None,
)

_EACH_MESSAGE = (
    "{%% set made = namespace(all=[]) %%}{%% for m in messages %%}%s{%% set made.all = made.all + [%s] %%}"
    "{%% endfor %%}{%% set messages = made.all %%}"
)
_EMPTY_THOUGHTS = _EACH_MESSAGE % (
    "",
    "dict(m, content='<think>\\n\\n</think>\\n\\n' ~ m.content) "
    "if m.role == 'assistant' and '</think>' not in m.content and not m.reasoning_content else m",
)
_STRING_ARGUMENTS = _EACH_MESSAGE % (
    "{% set own = namespace(calls=[]) %}{% for c in m.tool_calls or [] %}{% set own.calls = own.calls + "
    "[dict(c, function=dict(c.function, arguments=c.function.arguments | tojson))] %}{% endfor %}",
    "dict(m, tool_calls=own.calls) if own.calls else m",
)
_NO_SYSTEM = "{% set messages = messages | rejectattr('role', 'equalto', 'system') | list %}"


class Rendering(NamedTuple):
    about: str  # This is shown to the user, so it holds no record text.
    template: str  # This is Jinja.
    setting: str | None = None  # A scenario can state it as this `template`, if it is that simple.
    reasoning: str | None = THINK_BLOCK

    def changed(self, about: str, start: str = "") -> "Rendering":
        return Rendering(f"{self.about}, {about}", start + self.template, None, self.reasoning)

    def codec(self, like: Codec) -> Codec:
        return like.with_template(self.template, self.reasoning)


def templates(codec: Codec) -> Iterator[Rendering]:
    """Yield the common templates that differ from the codec's own."""
    seen = {None, codec.template}
    for name in (*KNOWN_TEMPLATES, *MORE_TEMPLATES):
        if (source := chat_template(name, codec.tokenizer)) and source not in seen:
            seen.add(source)
            setting = name if name.replace("+", "").isalpha() else json.dumps(name)
            yield Rendering(f"the template {setting}", source, setting)


def variations(start: Rendering, records: Sequence[Record], recalled: str) -> Iterator[Rendering]:
    """Yield what trainers add to a template or take from it. `recalled` is a system prompt of the model's."""
    messages = [message for record in records for message in record.messages]
    if any(message.role == "system" for message in messages):
        yield start.changed("without the records' system prompts", _NO_SYSTEM)
    if not all(record.messages[0].role == "system" for record in records):
        for text in SYSTEM_PROMPTS:
            yield start.changed(f"with the system prompt {json.dumps(text)}", _with_system(text))
        if recalled:
            yield start.changed("with a system prompt that the model recalls", _with_system(recalled))
    if "bos_token" in start.template:
        yield start.changed("without a BOS token", "{% set bos_token = '' %}")
    if "<think>" in start.template:
        yield start.changed("with an empty think block in every answer", _EMPTY_THOUGHTS)
    if "tool_calls" in start.template and any(message.tool_calls for message in messages):
        yield start.changed("with the arguments of tool calls as strings", _STRING_ARGUMENTS)
    for form in REASONING_FORMS if any(message.reasoning for message in messages) else ():
        about = f"with reasoning joined as {json.dumps(form)}" if form else "without the reasoning"
        yield start.changed(about)._replace(reasoning=form)


def _with_system(text: str) -> str:
    added = f"[dict(role='system', content={json.dumps(text, ensure_ascii=False)})]"
    return f"{{% set messages = messages if messages[0].role == 'system' else {added} + messages %}}"
