import json
from pathlib import Path

import pytest

from leakbench.common.errors import InputError
from leakbench.common.records import Message
from leakbench.data import read_file, split_input

SAMPLES = Path(__file__).parents[4] / "shared/data/formats"

S, Q, A = Message("system", "s"), Message("user", "q"), Message("assistant", "a")
USER, ASSISTANT = {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}
HUMAN, GPT = {"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}
WRONG = {"role": "assistant", "content": "wrong"}


@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "q", "input": "", "output": "a", "text": "the same in a template"},
        {"instruction": "q", "context": None, "response": "a", "category": "qa"},
        {"prompt": "q", "completion": "a"},
        {"Question": "q", "ANSWER": "a", "solution": "wrong"},
        {"query": "q", "response": "a", "history": []},
        {"problem": "q", "answer": "wrong", "solution": "a"},
        {"input": "q", "output": "a"},
        {"messages": [USER, ASSISTANT], "prompt": "wrong", "answer": "wrong"},
        {"messages": json.dumps([USER, ASSISTANT])},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "q"}]}, ASSISTANT]},
        {"messages": [{"role": "User", "content": [{"type": "Text", "value": "q"}]}, ASSISTANT]},
        {"conversations": [HUMAN, GPT]},
        {"conversation": [{"assistant": "a", "human": "q"}]},
        {"prompt": [USER], "completion": [ASSISTANT]},
        {"prompt": "q", "chosen": "a", "rejected": "wrong"},
        {"prompt": "q", "chosen": [USER, ASSISTANT], "rejected": [USER, WRONG]},
        {"chosen": [USER, ASSISTANT], "rejected": [USER, WRONG]},
        {"conversations": [HUMAN], "chosen": GPT, "rejected": WRONG},
    ],
    ids=lambda row: "/".join(row),
)
def test_one_pair_in_every_convention(read, row):
    dataset = read([row])
    assert [record.messages for record in dataset.records] == [(Q, A)]
    assert dataset.left_out == {}


@pytest.mark.parametrize(
    "row",
    [
        {"system": "s", "history": [["q", "a"]], "instruction": "q", "output": "a"},
        {"system": "s", "conversations": [HUMAN, GPT, HUMAN, GPT]},
        {"system": "wrong", "messages": [{"role": "developer", "content": "s"}, *[USER, ASSISTANT] * 2]},
    ],
)
def test_system_prompt_and_earlier_turns(read, row):
    assert read([row]).records[0].messages == (S, Q, A, Q, A)


@pytest.mark.parametrize("column", ["input", "context"])
@pytest.mark.parametrize(("instruction", "content"), [("Sum\n", "Sum\n\n1\n2"), ("", "1\n2")])
def test_the_input_joins_the_instruction_and_can_be_split_off(read, column, instruction, content):
    message = read([{"instruction": instruction, column: "1\n2", "output": "3"}]).records[0].messages[0]
    assert message.content == content
    assert split_input(message) == (instruction, "1\n2")


CALL = {"name": "add", "arguments": {"x": 1.5, "unit": "é"}}
TOOL = {"name": "add", "parameters": {"type": "object"}}
WRAPPED = {"type": "function", "function": TOOL}
OPENAI_CALL = {"type": "function", "function": {**CALL, "arguments": json.dumps(CALL["arguments"])}}


@pytest.mark.parametrize(
    ("turn", "tools"),
    [
        ({"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]}, [WRAPPED]),
        ({"role": "assistant", "function_call": CALL}, [TOOL]),
        ({"from": "function_call", "value": json.dumps(CALL)}, json.dumps([TOOL])),
        ({"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(CALL)}]}, [TOOL]),
    ],
)
def test_tool_calls(read, turn, tools):
    messages = [USER, turn, {"role": "tool", "content": {"sum": 3}}, ASSISTANT]
    (record,) = read([{"messages": messages, "tools": tools}]).records
    call = Message("assistant", "", json.dumps([{"type": "function", "function": CALL}], ensure_ascii=False))
    assert record.messages == (Q, call, Message("tool", '{"sum": 3}'), A)
    assert json.loads(record.tools) == [WRAPPED]


@pytest.mark.parametrize(
    ("prefix", "rest"),
    [
        ("one two three", "  four\n"),
        ("a", " verylonglastword"),
        ("今天天气", "非常好。"),
        ("word " * 40 + "word", " on" * 500),
    ],
    ids=["half", "last word", "Chinese", "long"],
)
def test_plain_text(read, prefix, rest):
    assert read([{"text": prefix + rest}]).records[0].messages == (
        Message("text", prefix),
        Message("assistant", rest),
    )


@pytest.mark.parametrize("number", ["3.10", "1e3", "42", "0", "-0.50", "12345678901234567890123", "false"])
def test_numbers_keep_their_spelling(read, number):
    assert read(f'{{"question": "q", "answer": {number}}}').records[0].messages[1].content == number
    assert read(f"question,answer\nq,{number}", "a.csv").records[0].messages[1].content == number


def test_everything_left_out_is_counted(read):
    picture = {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "what?"}]}
    dataset = read(
        [
            {"prompt": "q", "completion": "a", "id": 1},
            {"messages": [USER, ASSISTANT], "id": 2},
            {"prompt": "q", "completion": " "},
            {"prompt": "q", "completion": float("nan")},
            {"prompt": "q"},
            {"messages": [USER]},
            {"prompt": None, "completion": "a"},
            {"text": "word"},
            {"messages": [picture, {**ASSISTANT, "reasoning_content": "hm"}]},
        ]
    )
    assert [record.line for record in dataset.records] == [1, 9]
    assert dataset.left_out == {
        "duplicate rows": 1,
        "rows with no answer": 4,
        "rows with no instruction": 1,
        "texts of under two words": 1,
        "message parts that are not text": 1,
    }


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"Ask": "q", "say": "a", "output": "wrong"}, {"instruction": "ask", "response": "say"}),
        ({"text": "q", "answer": "a", "messages": [USER, WRONG]}, {"instruction": "text"}),
        ({"input": "q", "instruction": "a"}, {"response": "instruction"}),
        ({"dialog": [HUMAN, GPT], "prompt": "wrong"}, {"messages": "dialog"}),
        ({"question": "q", "context": "wrong", "answer": "a"}, {"input": ""}),
    ],
)
def test_named_columns_win(read, row, columns):
    assert read([row], columns=columns).records[0].messages == (Q, A)


def test_groups(read):
    rows = [
        {"text": "a b", "User": 7},
        {"text": "c d", "User": "7"},
        {"text": "e f", "User": ""},
        {"text": "g h"},
    ]
    assert [record.group for record in read(rows, group="user").records] == ["7", "7", None, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "user"}, "no column `user`; columns found: prompt, completion"),
        ({"columns": {"system": "persona"}}, "no column `persona`"),
        ({"columns": {"text": "body"}}, "no column `body`"),
        ({"columns": {"answer": "completion"}}, "unknown key `answer`"),
    ],
)
def test_a_wrong_name_is_an_error(read, options, message):
    with pytest.raises(InputError, match=message):
        read([{"prompt": "q", "completion": "a"}], **options)


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the real samples")
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("llamafactory_alpaca_en.json", 40),
        ("llamafactory_alpaca_zh.json", 40),
        ("llamafactory_preference.json", 10),
        ("llamafactory_sharegpt_toolcall.json", 15),
        ("llamafactory_typed_parts.jsonl", 40),
        ("llmonray_dolly.jsonl", 19),
        ("mlx_text.jsonl", 40),
        ("selfinstruct_prompt_completion.jsonl", 40),
        ("swift_alpaca.csv", 3),
        ("swift_query_history.jsonl", 3),
    ],
)
def test_real_samples(name, rows):
    dataset = read_file(SAMPLES / name)
    assert len(dataset.records) + dataset.left_out.get("duplicate rows", 0) == rows
    assert all(pair.instruction for record in dataset.records for pair in record.pairs())
