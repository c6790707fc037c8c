"""The row shapes of hosted services and trainers, reasoning, and formatted chats."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leakbench.common.errors import InputError
from leakbench.common.records import Message
from leakbench.data.formatted import cut_text

quick = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=[*HealthCheck])

S, Q, A = Message("system", "s"), Message("user", "q"), Message("assistant", "a")
SYSTEM, USER, ASSISTANT = ({"role": m.role, "content": m.content} for m in (S, Q, A))
WRONG = {"role": "assistant", "content": "wrong"}


def gemini(role, *parts):
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def bedrock(role, *parts):
    return {"role": role, "content": gemini(role, *parts)["parts"]}


CANDIDATES = [
    {"content": [{"text": "wrong"}], "preferenceLabel": "non-preferred"},
    {"content": [{"text": "a"}], "preferenceLabel": "preferred"},
]
SERVICES = {
    "Gemini": {
        "systemInstruction": gemini("system", "s"),
        "contents": [gemini("user", "q"), gemini("model", "a")],
    },
    "Gemini preference": {
        "system_instruction": {"parts": [{"text": "s"}]},
        "contents": [{"parts": [{"text": "q"}]}],
        "completions": [
            {"score": 0, "completion": WRONG},
            {"score": 1.0, "completion": gemini("model", "a")},
        ],
    },
    "Vertex chat": {
        "context": "s",
        "messages": [{"author": "user", "content": "q"}, {"author": "assistant", "content": "a"}],
    },
    "Bedrock": {"system": [{"text": "s"}], "messages": [bedrock("user", "q"), bedrock("assistant", "a")]},
    "Bedrock preference": {
        "system": "s",
        "messages": [USER, {"role": "assistant", "candidates": CANDIDATES}],
    },
    "Cohere": {"messages": [SYSTEM, {"Role": "User", "Content": "q"}, {"role": "Chatbot", "message": "a"}]},
    "OpenAI preference": {
        "input": {"messages": [SYSTEM, USER]},
        "preferred_output": [ASSISTANT],
        "non_preferred_output": [WRONG],
    },
    "turns as text": {"prompt": json.dumps([SYSTEM, USER]), "completion": str([ASSISTANT])},
}


@pytest.mark.parametrize("service", SERVICES)
def test_one_conversation_from_every_service(read, service):
    assert [record.messages for record in read([SERVICES[service]]).records] == [(S, Q, A)]


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ({"functionCall": {"name": "f", "args": {"x": 1}}}, {"functionResponse": {"response": {"y": 2}}}),
        ({"toolUse": {"name": "f", "input": {"x": 1}}}, {"toolResult": {"content": [{"json": {"y": 2}}]}}),
        (
            {"type": "tool_use", "name": "f", "input": {"x": 1}},
            {"type": "tool_result", "content": '{"y": 2}'},
        ),
    ],
)
def test_calls_and_results_in_parts(read, call, result):
    turns = [USER, bedrock("assistant", call), bedrock("user", result), ASSISTANT]
    _, called, answered, _ = read([{"messages": turns}]).records[0].messages
    assert json.loads(called.tool_calls)[0]["function"] == {"name": "f", "arguments": {"x": 1}}
    assert answered == Message("tool", '{"y": 2}')


@pytest.mark.parametrize(
    "row",
    [
        *(
            {"messages": [USER, ASSISTANT | {key: "r"}]}
            for key in ("reasoning_content", "reasoning", "Thinking")
        ),
        *(
            {"messages": [USER, bedrock("assistant", part, "a")]}
            for part in (
                {"type": "reasoning", "value": "r"},
                {"type": "reasoning", "text": "r"},
                {"type": "thinking", "thinking": "r", "signature": "x"},
                {"type": "thinking", "thinking": [{"type": "text", "text": "r"}]},
                {"text": "r", "thought": True},
                {"reasoningContent": {"reasoningText": {"text": "r"}}},
            )
        ),
        {"Question": "q", "Complex_CoT": "r", "Response": "a"},
        {"messages": [USER, ASSISTANT], "reasoning": "r"},
    ],
)
def test_reasoning_in_every_place(read, row):
    assert read([row]).records[0].messages == (Q, A._replace(reasoning="r"))


def test_a_column_that_is_left_out_is_named_with_its_share(read):
    row = {"question": "q" * 4, "answer": "a" * 6, "reasoning": "r" * 30, "row_id": "x", "n": 3}
    notes = read([row], columns={"reasoning": ""}).notes()
    assert notes == ["left out the column `reasoning`, with 75% of the text"]


def test_only_labels_of_preference_leave_rows_out(read):
    rows = [{"prompt": "q", "completion": answer, "label": answer == "a"} for answer in "ab"]
    assert read(rows).left_out == {"rows labelled false": 1}
    assert len(read(rows, columns={"label": ""}).records) == 2
    assert len(read([{"question": "q", "answer": "a", "label": False}]).records) == 1


def test_a_tree_gives_a_record_for_each_path(read):
    def node(key, parent, role):
        return {"message_id": key, "parent_id": parent, "role": role, "text": key, "lang": "en"}

    root, *replies = flat = [
        node("q", None, "prompter"),
        node("a", "q", "assistant"),
        node("b", "q", "assistant"),
    ]
    nested = root | {"replies": replies}
    for rows in (flat, flat[1:] + flat[:1], [nested], [{"message_tree_id": "q", "prompt": nested}]):
        assert [(r.text, r.group) for r in read(rows, group="lang").records] == [
            ("q\na", "en"),
            ("q\nb", "en"),
        ]
    with pytest.raises(InputError, match="loop"):
        read([*flat, node("x", "y", "prompter"), node("y", "x", "assistant")])


@pytest.mark.parametrize(
    "turn",
    [
        {"role": "user", "body": "PRIVATE"},
        {"role": "user", "parts": [{"text": None}]},
        {"role": "user", "content": None, "body": "PRIVATE words"},
        {"role": "user", "content": [{"type": "note", "body": "PRIVATE"}]},
        {"role": "user", "content": [{"type": "text", "body": "PRIVATE"}]},
    ],
)
def test_a_turn_whose_text_is_not_found_is_an_error(read, turn):
    with pytest.raises(InputError, match=":1: turn 1 of `messages`") as error:
        read([{"messages": [turn, ASSISTANT]}])
    assert "PRIVATE" not in str(error.value)


@pytest.mark.parametrize(
    "answer", [{"user": "ann", "model": "X1"}, {"role": "user", "name": "Ann"}, [{"n": 1}]]
)
def test_an_object_as_answer_is_its_json(read, answer):
    assert read([{"instruction": "q", "output": answer}]).records[0].text == f"q\n{json.dumps(answer)}"


def test_answers_under_another_name_are_refused(read):
    rows = [{"instruction": f"q{n}", "reply" if n else "output": "a"} for n in range(10)]
    with pytest.raises(InputError, match=r"9 of 10 rows have no answer.*`reply`"):
        read(rows)


CHATS = [
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n",
    "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "<start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>\n",
    "<|user|>\n{}</s>\n<|assistant|>\n{}</s>\n",
    "<s>[INST] {} [/INST] {} </s>",
    "### Instruction:\n{}\n\n### Input:\nx\n\n### Response:\n{}\n\n",
    "### Human: {}### Assistant: {}",
    "\n\nHuman: {}\n\nAssistant: {}",
    "USER: {} ASSISTANT: {}</s>",
    "Question: {}\nAnswer: {}\n",
]
SAID = st.text("ab \n#:猫").map(lambda text: f"x{text}y")


@pytest.mark.parametrize("form", CHATS, ids=range(len(CHATS)))
@settings(quick, max_examples=15)
@given(st.lists(st.tuples(SAID, SAID), min_size=1, max_size=3))
def test_a_formatted_chat_is_cut_at_each_answer(read, form, turns):
    text = "".join(form.format(*turn) for turn in turns)
    (record,) = read([{"text": text}]).records
    assert "".join(message.content for message in record.messages) == text
    assert [pair.response.strip() for pair in record.pairs()] == [answer for _, answer in turns]


@quick
@given(st.lists(st.sampled_from([piece for form in CHATS for piece in form.split("{}")]) | SAID))
def test_any_text_is_cut_into_pieces_that_join_to_it(pieces):
    messages = cut_text("".join(pieces))
    assert "".join(message.content for message in messages) in ("".join(pieces), "")
    assert [message.role for message in messages] == (["text", "assistant"] * len(messages))[: len(messages)]


def test_segments(read):
    segments = [("a b", True), (" q", False), ("?", False), (" c", True)]
    (record,) = read([{"segments": [{"text": text, "label": label} for text, label in segments]}]).records
    assert [(pair.instruction, pair.response) for pair in record.pairs()] == [("a", " b"), (" q?", " c")]


@quick
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["u", "v", None])), min_size=1))
def test_duplicates_keep_their_lines_and_groups(read, rows):
    dataset = read(
        [{"prompt": "q", "completion": answer, "user": user} for answer, user in rows], group="user"
    )
    for record in dataset.records:
        same = {line: user for line, (answer, user) in enumerate(rows, 1) if answer == record.text[-1]}
        assert [record.line, *record.repeats] == [*same]
        assert sorted(filter(None, (record.group, *record.other_groups))) == sorted({*same.values()} - {None})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Ann Private,HIV positive\nBo Lund,negative\n"),
        ("a.csv", "private7x,asthma\nblund,flu\n"),
        ("a.csv", "Ann Privat,question\nBo Lund,review\n"),
        ("a.csv", "text,Privat\nimage file,Lund\n"),
        ("a.json", '{"Ann Privat": "asthma", "blund": "flu"}'),
        ("a.json", '{"Ann Privat": {"asthma": 1}}'),
    ],
)
def test_no_cell_of_a_file_with_no_header_is_printed(read, name, content):
    try:
        printed = str(read(content, name).notes())
    except InputError as error:
        printed = str(error).partition(name)[2]
    assert not any(cell in printed.lower() for cell in ("privat", "hiv", "asthma", "lund"))
