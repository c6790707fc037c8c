"""Cuts plain text into what the model is given and what it is to write. The pieces join to the exact text."""

import re
from collections.abc import Iterable

from leakbench.common.records import Message
from leakbench.text.segmentation import word_end

MAX_PREFIX = 200  # The model is given about this many characters of a plain text, or about 50 tokens.

_END = r"</s>|<\|endoftext\|>|<\|end_of_text\|>|<\|im_end\|>|<\|eot_id\|>|<eos>"
_ASKING = r"### ?(?:Human|User|Instruction|Question)\b"
# Each format has a mark that opens a question, one that opens an answer, and one that ends an answer.
_FORMATS = [
    tuple(map(re.compile, marks))
    for marks in (
        (r"<\|im_start\|>", r"<\|im_start\|>assistant(?:\n|<\|im_sep\|>)", r"<\|im_(?:end|start)\|>"),
        (
            r"<\|start_header_id\|>",
            r"assistant<\|end_header_id\|>\n*",
            r"<\|eo[tm]_id\|>|<\|start_header_id\|>",
        ),
        (r"<start_of_turn>", r"<start_of_turn>model\n", r"<(?:end|start)_of_turn>"),
        (
            r"<\|start\|>",
            r"<\|start\|>assistant[^<]*+(?:<\|(?:channel|constrain)\|>[^<]*+)*<\|message\|>",
            r"<\|(?:end|return|call)\|>",
        ),
        (r"<｜User｜>", r"<｜Assistant｜>", r"<｜(?:end▁of▁sentence|User)｜>"),
        (r"<\|(?:user|prompter)\|>", r"<\|assistant\|>\n?", rf"<\|(?:end|user|prompter)\|>|{_END}"),
        (r"\[INST\]", r"\[/INST\]", rf"(?:<s> ?)?\[INST\]|{_END}"),
        (_ASKING, r"### ?(?:Assistant|Response|Answer|Output)(?::(?: *\n)?| *\n)", rf"{_ASKING}|{_END}"),
        (r"<human>:", r"<bot>:", rf"<human>:|{_END}"),
        (r"\bUSER:", r"\bASSISTANT:", rf"\bUSER:|{_END}"),
        (r"(?m)^(?:<s>)?(?:Human|User):", r"\n(?:Assistant|AI|Bot):", rf"\n(?:Human|User):|{_END}"),
        (
            r"\A(?:<s>)?(?:Question|Instruction):",
            r"\n(?:Answer|Response):",
            rf"\n(?:Question|Instruction):|{_END}",
        ),
    )
]
# Every mark that opens a question holds one of these, and testing for them is quicker than the patterns.
_HINTS = ("<", "[INST]", "###", "USER:", "Human:", "User:", "Question:", "Instruction:")


def cut_text(text: str) -> tuple[Message, ...]:
    """Cut a formatted chat where each answer starts, and other text near its start.

    Return nothing for a text of under two words.
    """
    if any(map(text.__contains__, _HINTS)):
        # The format that opens first is the outer one. Marks of another may be quoted inside it.
        opened = [(found.start(), n) for n, marks in enumerate(_FORMATS) if (found := marks[0].search(text))]
        for start, n in sorted(opened):
            if messages := _chat(text, start, *_FORMATS[n][1:]):
                return messages
    cut = word_end(text, min(len(text) // 2, MAX_PREFIX))
    return () if cut is None else (Message("text", text[:cut]), Message("assistant", text[cut:]))


def from_segments(segments: Iterable[tuple[str, bool]]) -> tuple[Message, ...]:
    """Return the messages of text that comes in pieces, each of which says whether it was trained on."""
    messages: list[Message] = []
    for text, trained in segments:
        message = Message("assistant" if trained else "text", text)
        if messages and messages[-1].role == message.role:
            message = message._replace(content=messages.pop().content + text)
        if message.content:
            messages.append(message)
    if messages and messages[0].role == "assistant":
        # The model needs something to continue.
        messages[:1] = cut_text(messages[0].content) or [Message("text", messages[0].content)]
    return tuple(messages)


def _chat(text: str, start: int, opens: re.Pattern[str], ends: re.Pattern[str]) -> tuple[Message, ...]:
    messages: list[Message] = []
    done = 0
    while mark := opens.search(text, start):
        end = ends.search(text, mark.end())
        start = end.start() if end else len(text)
        if answer := text[mark.end() : start].rstrip():
            messages += Message("text", text[done : mark.end()]), Message("assistant", answer)
            done = mark.end() + len(answer)
    if messages and done < len(text):
        messages.append(Message("text", text[done:]))
    return tuple(messages)
