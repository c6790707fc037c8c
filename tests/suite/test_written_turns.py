import json
from importlib.util import find_spec
from pathlib import Path
from string import ascii_letters

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from leakbench.common.queries import Prompt
from leakbench.common.records import Message, Pair, Record
from leakbench.data.formatted import cut_text
from leakbench.models.codec import Codec
from leakbench.run.recording import _stable


def template(body):
    return "{% for m in messages %}[{{ m.role }}]" + body + "</s>{% endfor %}"


PLAIN = template("{{ m.content }}")
STRIPS = template("{{ m.content.split('</think>') | last }}")
PRINTS = template(
    "{% if m.role == 'assistant' and loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}"
)
Q, FIELD = Message("user", "q"), Message("assistant", "a", reasoning="r")
INLINE = Message("assistant", "<think>r</think>a")
CALL = json.dumps([{"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": {"x": 1}}}])


@pytest.fixture(scope="module")
def tokenizer():
    core = Tokenizer(
        models.BPE({c: n for n, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")


def sides(codec, messages, turn):
    prompt = Prompt.before(Pair(Record(tuple(messages)), turn))
    return codec.render(prompt), codec.written(prompt, messages[turn])


@pytest.mark.parametrize(
    ("source", "options", "answer", "opening", "written"),
    [
        (PRINTS, {}, FIELD, "<think>", "r</think>a"),
        (PRINTS, {"reasoning": None}, FIELD, "<think></think>", "a"),
        (PLAIN, {}, FIELD, "", "<think>\nr\n</think>\na"),
        (PLAIN, {"reasoning": "{reasoning} {x} {answer}"}, FIELD, "", "r {x} a"),
        (PLAIN, {"reasoning": None}, FIELD, "", "a"),
        (STRIPS, {}, FIELD, "", "<think>\nr\n</think>\na"),
        (PLAIN, {}, INLINE, "", INLINE.content),
        (STRIPS, {}, INLINE, "", "a"),
    ],
    ids=range(8),
)
def test_reasoning_is_written_as_it_was_trained(tokenizer, source, options, answer, opening, written):
    codec = Codec(tokenizer, PLAIN).with_template(source, **options)
    assert sides(codec, [Q, answer], 1) == ("[user]q</s>[assistant]" + opening, written)


def test_earlier_turns_keep_the_reasoning_that_the_template_keeps(tokenizer):
    chat = [Q, FIELD, Q, FIELD]
    assert "<think>\nr\n</think>\na</s>" in sides(Codec(tokenizer, PLAIN), chat, 3)[0]
    assert sides(Codec(tokenizer, PRINTS), chat, 1) == ("[user]q</s>[assistant]", "a")


@pytest.mark.parametrize("role", ["system", "tool", "user"])
def test_any_role_can_be_written(tokenizer, role):
    codec, prompt = Codec(tokenizer, template("{{ m.content | trim }}")), Prompt((), role)
    assert (codec.render(prompt), codec.written(prompt, Message(role, " x "))) == (f"[{role}]", "x")
    assert codec.written(prompt._replace(opening="w"), Message(role, " x")) == " x"


def test_a_result_answers_its_own_call(tokenizer):
    codec = Codec(tokenizer, template("{{ m.tool_calls is defined }}{{ m.tool_call_id }}{{ m.content }}"))
    chat = [Q, Message("assistant", "", CALL), Message("tool", "t"), Message("assistant", "a")]
    assert "abcdefghit" in sides(codec, chat, 3)[0]


def test_a_later_answer_in_a_text_follows_all_the_text_before_it(tokenizer):
    text = "### Human: q\n### Assistant: a\n### Human: r\n### Assistant: b"
    assert sides(Codec(tokenizer, None), cut_text(text), 3) == (text[:-2], " b")


def test_the_hashed_form_of_a_prompt_with_no_reasoning_is_fixed():
    prompt = Prompt.before(Pair(Record((Q, Message("assistant", "", CALL))), 1))
    assert json.dumps(_stable(prompt)) == '[[["user", "q", "", ""]], "assistant", "", "", true, [null, []]]'


WORDS = st.text(ascii_letters, min_size=1, max_size=5)


@pytest.mark.skipif(not find_spec("trl"), reason="needs the real templates, which come with TRL")
@pytest.mark.parametrize("family", ["qwen3", "gptoss", "glm4moe", "nemotron_3_nano", "deepseekv3", "llama3"])
@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.tuples(WORDS, WORDS, WORDS), min_size=1, max_size=3), st.booleans())
def test_prompt_and_turn_start_what_a_real_template_renders(tokenizer, family, turns, inline):
    source = (Path(find_spec("trl").origin).parent / "chat_templates" / f"{family}.jinja").read_text()
    codec = Codec(tokenizer, source)
    messages = []
    for question, why, answer in turns:
        said = Message("assistant", f"<think>\n{why}\n</think>\n\n{answer}")
        apart = codec.places_reasoning and not inline
        messages += Message("user", question), Message("assistant", answer, reasoning=why) if apart else said
    key = "thinking" if family == "gptoss" else "reasoning_content"
    rows = [
        {"role": m.role, "content": m.content} | ({key: m.reasoning} if m.reasoning else {}) for m in messages
    ]
    whole = tokenizer.apply_chat_template(rows, chat_template=source, tokenize=False)
    for turn in range(1, len(messages), 2):
        before, written = sides(codec, messages, turn)
        assert whole.startswith(before + written)
        assert written.endswith(turns[turn // 2][2])
