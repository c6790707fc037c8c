"""Replies as tokens, and prompts as an API's text."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakbench import LeakbenchError, Message, NotApplicableError, Prompt, text_of
from leakbench_plugins.victims.endpoints.pieces import Pieces, aligned
from leakbench_plugins.victims.endpoints.replies import Ask, Reply, read_reply
from leakbench_plugins.victims.endpoints.wording import Chat, Completions

TEXTS = st.text("ab \n中é🙂", min_size=1, max_size=30)


@given(TEXTS, st.sets(st.integers(1, 60)))
def test_bytes_cut_anywhere_come_back_as_the_text(text, cuts):
    data = text.encode()
    pieces = [data[a:b] for a, b in pairwise([0, *sorted(c for c in cuts if c < len(data)), len(data)])]
    cut = aligned(text, pieces)
    assert ("".join(cut), len(cut)) == (text, len(pieces))


@pytest.mark.parametrize(
    ("text", "pieces", "cut"),
    [
        ("The cat", [" The", " cat"], ["The", " cat"]),
        ("The cat", ["The", "cat"], ["The", " cat"]),
        ("a中b", ["a", "\ufffd", "\ufffd", "b"], ["a", "", "中", "b"]),
        ("a \ufffd", ["a", " \ufffd"], ["a", ""]),
        ("ab", ["a", "<|user|>", "b"], ["a", "", "b"]),
    ],
)
def test_the_text_decides_where_reported_tokens_differ_from_it(text, pieces, cut):
    assert aligned(text, [piece.encode() for piece in pieces]) == cut


@given(TEXTS, st.integers(0, 20), st.integers(1, 20), st.booleans())
def test_a_reply_costs_what_the_server_counted_and_no_more_than_was_asked(text, count, limit, ended):
    tokens = Pieces().counted(Reply(text, [], ended, 0, count), limit)
    assert text_of(tokens) == text
    assert len(tokens) == min(count, limit) if count else len(tokens) <= limit


def test_tool_calls_go_out_and_come_back_as_records_hold_them():
    calls = json.dumps([{"type": "function", "function": {"name": "find", "arguments": {"id": 7}}}])
    prompt = Prompt((Message("user", "Go"), Message("assistant", "", calls), Message("tool", "none")))
    wording = Chat()(prompt)
    _, called, answered = wording["messages"]
    assert called["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert read_reply({"choices": [{"message": called}]}, Ask(wording, 9)).text == calls


def test_a_prompt_that_an_api_cannot_carry_is_refused():
    with pytest.raises(NotApplicableError, match="give `template`"):
        Chat()(Prompt((Message("text", "Once upon"),)))
    turns = Prompt((Message("user", "a"), Message("assistant", "b"), Message("user", "c")))
    with pytest.raises(LeakbenchError, match="ends an earlier answer"):
        Completions("Q: {instruction} A: ")(turns)
    assert Completions("Q: {instruction} A: {response}</s>")(turns, " d") == {
        "prompt": "Q: a A: b</s>Q: c A: d"
    }
