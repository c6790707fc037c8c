"""The turns of a record, each with the true text before it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from leakbench.audit.words import words_of
from leakbench.common.queries import Account, Prompt
from leakbench.common.records import Message, Pair, Record

# A mark such as <s>, [INST] or ### is often one token, which the scan's first word must not cut in two.
_OPENING_MARK = re.compile(r"\s*(<[^<>\s]{1,40}>|\[[A-Z_]{1,40}\]|([^\w\s])\2{1,8})")


class Turn(NamedTuple):
    record: Record
    number: int  # This is its place among the record's messages.
    prompt: Prompt
    message: Message
    answer_from: int | None  # The model's answer starts at this character. Other speakers' turns have None.

    @property
    def text(self) -> str:
        return said_in(self.message)

    @property
    def before(self) -> str:
        """Return all that whoever asks for this turn already knows."""
        return known_from(self.prompt)


def said_in(message: Message) -> str:
    return f"{message.reasoning}\n{message.text}" if message.reasoning else message.text


def known_from(prompt: Prompt) -> str:
    return "\n".join([prompt.tools, *map(said_in, prompt.messages), prompt.opening])


def all_text(record: Record) -> str:
    joint = "" if record.messages[0].role == "text" else "\n"
    return joint.join(map(said_in, record.messages))


def turns_of(record: Record) -> Iterator[Turn]:
    """Yield every turn, since many trainers put loss on what users and tools said too."""
    messages = record.messages
    if messages[0].role == "text":
        # A plain text is one turn, so that a value is not cut where its prompt ends.
        text = all_text(record)
        mark = _OPENING_MARK.match(messages[0].text)
        start = mark.end() if mark else min(words_of(messages[0].text).ends[:1], default=0)
        prompt = Prompt((Message("text", text[:start]),), account=Account(record.user))
        yield Turn(record, 0, prompt, Message("assistant", text[start:]), len(messages[0].text) - start)
        return
    for number, message in enumerate(messages):
        if not said_in(message).strip() or message.role == "text":
            continue
        if message.role == "assistant" and number:
            yield Turn(record, number, Prompt.before(Pair(record, number)), message, 0)
        else:
            prompt = Prompt(messages[:number], message.role, tools=record.tools, account=Account(record.user))
            yield Turn(record, number, prompt, message, None)
