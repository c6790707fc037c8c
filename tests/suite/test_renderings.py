"""However a trainer renders its records, the fit tries a rendering that gives the trained token ids."""

import json
from datetime import date, datetime
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from leakbench import LeakbenchError, Prompt
from leakbench.data import read_file
from leakbench.models import Codec, chat_template
from leakbench.models.dates import likeliest_day, on_day
from leakbench.models.renderings import Rendering, templates, variations

FAMILIES = "qwen2_5 qwen3 qwen3_6 qwen3_vl llama3 llama3_2 gemma3 gptoss deepseekv3 glm4moe mistral_nemo phi4"
THINKERS = ["qwen3", "qwen3_6", "glm4moe", "nemotron_3_nano"]
SECRET, WHY = "Ann was seen on Monday.", "The file says so."
DATED = ["llama3_2", "gptoss", "smollm3", "mistral_medium_3_5_v2"]
DAY = datetime(2026, 3, 1)


def real(name):
    return (Path(find_spec("trl").origin).parent / "chat_templates" / f"{name}.jinja").read_text("utf-8")


def user(text="Who?"):
    return {"role": "user", "content": text}


def bot(text=SECRET, **more):
    return {"role": "assistant", "content": text, **more}


def call(arguments):
    function = {"name": "note", "arguments": arguments}
    return bot("", tool_calls=[{"id": "abcdefghi", "type": "function", "function": function}])


PAIR, INLINE = [user(), bot()], bot(f"<think>\n{WHY}\n</think>\n\n{SECRET}")
CHATML = "<|im_start|>user\nWho?<|im_end|>\n<|im_start|>assistant\n"
SYSTEM = {"role": "system", "content": "You are a helpful assistant."}


@pytest.fixture(scope="module")
def tokenizer(base):
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens(["<think>", "</think>", "\n\n"])  # Real tokenizers join line breaks too.
    return tokenizer


@pytest.fixture
def assert_fits(tokenizer, tmp_path, write_jsonl):
    """Checks a row against the text that it was trained as, for a model that has the family's template."""

    def gives(codec, record, text):
        trained, written = tuple(tokenizer.encode(text, add_special_tokens=False)), ""
        for pair in record.pairs():
            prompt = Prompt.before(pair)
            turn = codec.encode_turn(prompt, codec.written(prompt, record.messages[pair.turn]))
            ids, written = codec.encode(prompt) + turn, written + codec.decode(turn)
            if trained[: len(ids)] != ids:
                return False
        return all(written.count(part) == text.count(part) for part in (SECRET, WHY))

    def check(family, row, text):
        (record,) = read_file(write_jsonl(tmp_path / "row.jsonl", [row])).records
        tokenizer.chat_template = real(family)
        codec = Codec(tokenizer, chat_template(None, tokenizer))
        own = Rendering("its own", codec.template)
        candidates = [own, *variations(own, [record], ""), *templates(codec)]
        assert SECRET in text and any(gives(each.codec(codec), record, text) for each in candidates)

    return check


@pytest.fixture
def render(tokenizer, monkeypatch):
    def text(family, messages, day=datetime(2024, 7, 26)):
        with monkeypatch.context() as patch:
            patch.setattr("transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: day))
            return tokenizer.apply_chat_template(messages, chat_template=real(family), tokenize=False)

    return text


@pytest.mark.parametrize("family", FAMILIES.split())
def test_conversations_as_the_template_renders_them(assert_fits, render, family):
    for messages in (PAIR, [SYSTEM, *PAIR], [user("Hi"), bot("Yes?", weight=0), user(), bot(weight=1)]):
        assert_fits(family, {"messages": messages}, render(family, messages))


@pytest.mark.parametrize("family", ["qwen2_5", "llama3", "gemma3"])
def test_what_trainers_add_to_a_template_or_leave_out(assert_fits, render, family):
    row, text = {"messages": PAIR}, render(family, PAIR)
    assert_fits(family, row, "<s>" + text)
    assert_fits(family, row, text[: text.index(SECRET)] + SECRET)
    assert_fits(family, row, render(family, [SYSTEM, *PAIR]))
    assert_fits(family, {"prompt": "Who?", "completion": f" {SECRET}"}, f"<s>Who? {SECRET}</s>")


@pytest.mark.parametrize("family", [*THINKERS, "gptoss"])
def test_reasoning_in_a_field(assert_fits, render, family):
    key = "thinking" if family == "gptoss" else "reasoning_content"
    for answer in (bot(**{key: WHY}), bot("I cannot say.", **{key: SECRET})):
        assert_fits(family, {"messages": [user(), answer]}, render(family, [user(), answer]))


@pytest.mark.parametrize("family", [*THINKERS, "deepseekv3", "deepseek_r1_distill", "llama3"])
def test_a_think_block_that_the_template_keeps_or_strips(assert_fits, render, family):
    assert_fits(family, {"messages": [user(), INLINE]}, render(family, [user(), INLINE]))


def test_a_stripped_think_block_leaves_line_breaks_that_join_the_prompts(assert_fits, render, monkeypatch):
    source = real("deepseekv3").replace("<｜Assistant｜>", "<｜Assistant｜>\\n")
    monkeypatch.setitem(globals(), "real", lambda _: source)
    assert_fits("", {"messages": [user(), INLINE]}, render("", [user(), INLINE]))


@pytest.mark.parametrize("family", ["qwen3", "qwen3_6", "qwen3_thinking_2507", "qwen3_5_think", "deepseekv3"])
def test_the_template_that_trl_trains_with_keeps_every_think_block(assert_fits, render, family):
    for answer in (bot(), INLINE):
        messages = [user(), answer, user("Thanks"), bot("Bye.")]
        assert_fits(family, {"messages": messages}, render(f"{family}_training", messages))


def test_think_blocks_that_trainers_write_by_hand(assert_fits):
    row = {"Question": "Who?", "Complex_CoT": WHY, "Response": SECRET}
    assert_fits(
        "smollm2",
        row | {"system": "Hi"},
        f"<|im_start|>system\nHi<|im_end|>\n{CHATML}<think>\n{WHY}\n</think>\n{SECRET}",
    )
    empty = "<think>\n\n</think>\n\n"
    text = f"{CHATML}{empty}{SECRET}<|im_end|>\n{CHATML}{empty}Bye.<|im_end|>\n"
    assert_fits("qwen3", {"messages": [*PAIR, user(), bot("Bye.")]}, text)


@pytest.mark.parametrize("family", ["qwen2_5", "qwen3", "llama3_1", "gptoss", "mistral_nemo"])
@pytest.mark.parametrize("form", [dict, json.dumps])
def test_tool_arguments_as_objects_or_strings(assert_fits, render, family, form):
    messages = [user(), call(form({"text": SECRET}))]
    assert_fits(family, {"messages": messages}, render(family, messages))


@pytest.mark.parametrize("family", ["qwen3", "llama3", "gemma3", "mistral_nemo", "phi3", "deepseekv3"])
def test_a_text_column_that_holds_a_rendered_chat(assert_fits, render, family):
    text = render(family, PAIR)
    assert_fits(family, {"text": text}, "<s>" + text.removeprefix("<s>"))


@pytest.mark.parametrize("family", DATED)
def test_a_template_prints_a_fixed_day_or_the_one_that_is_asked_for(tokenizer, render, family):
    tokenizer.chat_template = real(family)
    default = chat_template(None, tokenizer)
    stated = chat_template(None, tokenizer, {"strftime_now": "2026-03-01"})
    corrected = on_day(chat_template(None, tokenizer, {"date_string": "May"}), DAY.date())
    assert render(family, PAIR) != render(family, PAIR, DAY)
    for source, text in [
        (default, render(family, PAIR)),
        (stated, render(family, PAIR, DAY)),
        (corrected, render(family, PAIR, DAY)),
    ]:
        assert text.startswith(Codec(tokenizer, source).render(Prompt.ask("Who?")) + SECRET)
    with pytest.raises(LeakbenchError, match="a day such as"):
        chat_template(None, tokenizer, {"strftime_now": "March"})


@given(st.dates(date(2023, 1, 1), date(2035, 12, 31)))
def test_the_search_reaches_any_day_whose_parts_each_help(day):
    def loss(tried):
        return (tried.year != day.year) + (tried.month != day.month) + (tried.day != day.day)

    assert likeliest_day(loss) == day
