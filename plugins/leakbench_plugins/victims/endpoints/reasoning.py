"""Finds out whether a model reasons before it answers, and puts its reasoning and its answer in one text."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from leakbench import LeakbenchError, text_of
from leakbench_plugins.victims.endpoints.pieces import Pieces
from leakbench_plugins.victims.endpoints.replies import Ask, Reply
from leakbench_plugins.victims.endpoints.server import Server

# The reasoning is absent, is in the reply's text, is in a field of its own, or is only counted.
Reasoning = Literal["none", "inline", "field", "hidden"]

EASY_QUESTION = "What is one plus one?"
PROBE_ROOMS = (1024, 128)  # The second is for a server that is too slow or too small for the first.
OPEN, CLOSE = "<think>", "</think>"
# After its reasoning, a model must have had room for this share of an answer. Tokenizers count differently.
ENOUGH_ANSWER = 0.75
NO_ROOM = "the model used up `reasoning_tokens` before it had answered"


def reasoning_in(reply: Reply) -> Reasoning:
    if reply.thought:
        return "field"
    # A template may open the block in the prompt, so that the reply only closes it.
    if CLOSE in reply.text or reply.text.lstrip().startswith(OPEN):
        return "inline"
    return "hidden" if reply.hidden_tokens else "none"


def find_reasoning(server: Server, wording: Mapping[str, Any], short: Reply) -> Reasoning:
    """Return how the model reasons. `short` is its reply to a request for a few tokens.

    If that shows nothing, it may answer to the end: a block that the prompt opened shows only when it closes.
    """
    if (kind := reasoning_in(short)) != "none":
        return kind
    if str(wording.get("prompt", "")).rstrip().endswith(OPEN):
        return "inline"
    for room in PROBE_ROOMS:
        with suppress(LeakbenchError):
            long = server.ask(Ask(wording, 1, room=room))
            # A server that neither shows nor counts reasoning gives no text until there is room after it.
            unseen = short.blank and not short.ended and not long.blank
            return "hidden" if unseen and reasoning_in(long) == "none" else reasoning_in(long)
    return "none"


def separated(reply: Reply, kind: Reasoning, limit: int, pieces: Pieces) -> tuple[str, Reply]:
    """Return the reasoning, and the reply as it would be if only its answer counted towards the limit."""
    thought, closed, answer = reply.text.partition(CLOSE)
    # If the prompt opens the block, a cut reply with no tags is all reasoning.
    if (
        closed
        or thought.lstrip().startswith(OPEN)
        or (kind == "inline" and not (reply.ended or reply.thought))
    ):
        thought = reply.thought + thought.lstrip().removeprefix(OPEN)
    else:
        thought, answer = reply.thought, reply.text
    tokens = pieces.cut(answer.lstrip())
    starved = not reply.ended and len(tokens) < ENOUGH_ANSWER * limit
    return thought.strip(), reply._replace(
        text=text_of(tokens[:limit]),
        ended=reply.ended and len(tokens) <= limit,
        tokens=0,
        withheld=reply.withheld or (NO_ROOM if starved else ""),
    )


def joined(thought: str, answer: str) -> str:
    return f"{OPEN}\n{thought.strip()}\n{CLOSE}\n{answer}" if thought.strip() else answer
