"""Rows of token ids. All records are made up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from leakbench import InputError, Prompt
from leakbench.data.token_ids import IdReader
from leakbench.models import Codec

QUESTION, ANSWER = "<s><|user|>Who was seen?<|end|><|assistant|>", "Ann, on Monday."
PAIR = [("text", QUESTION), ("assistant", ANSWER), ("text", "</s>")]


@pytest.fixture(scope="module")
def tokenizer(base):
    return AutoTokenizer.from_pretrained(base)


@pytest.fixture(scope="module")
def ids_of(tokenizer):
    return lambda text: tokenizer.encode(text, add_special_tokens=False)


@pytest.fixture
def turns(read, tokenizer):
    def of(content, *name):
        dataset = read(content, *name, id_reader=IdReader(tokenizer))
        return [[message[:2] for message in record.messages] for record in dataset.records]

    return of


def forms(asked, said):
    ids, labels, mask = asked + said, [-100] * len(asked) + said, [0] * len(asked) + [1] * len(said)
    ones = [1] * len(ids)
    return {
        "labels": {"input_ids": ids, "labels": labels},
        "shifted labels": {"input_ids": ids, "labels": [*labels[1:], -100]},
        "completion mask": {"input_ids": ids, "completion_mask": mask},
        "assistant masks": {"input_ids": ids, "labels": ids, "assistant_masks": mask},
        "no mask": {"input_ids": ids},
        "all trained": {"input_ids": ids, "labels": [-100, *ids[1:]], "attention_mask": ones},
        "padded": {"input_ids": [*ids, 1, 1], "labels": [*labels, 1, -100]},
        "padded in front": {"input_ids": [9, *ids], "labels": [9, *labels], "attention_mask": [0, *ones]},
        "batch of one": {"Input_IDs": [ids], "Labels": [labels]},
        "packed by lengths": {"input_ids": ids * 2, "labels": labels * 2, "seq_lengths": [len(ids)] * 2},
        "packed by positions": {"input_ids": ids * 2, "position_ids": [*range(len(ids))] * 2},
        "packed by numbers": {"input_ids": ids * 2, "attention_mask": ones + [2] * len(ids)},
    }


@pytest.mark.parametrize("form", forms([], []))
def test_each_form_gives_the_same_record(turns, ids_of, form):
    assert turns([forms(ids_of(QUESTION), ids_of(ANSWER + "</s>"))[form]]) == [PAIR]


def test_a_table_holds_the_lists_as_text(turns, ids_of):
    row = forms(ids_of(QUESTION), ids_of(ANSWER + "</s>"))["labels"]
    assert turns('input_ids,labels\n"{input_ids}","{labels}"\n'.format(**row), "rows.csv") == [PAIR]


def test_a_tokenizers_batch_is_read_by_column_and_a_row_with_its_tokens_is_not(turns, ids_of):
    row = forms(ids_of(QUESTION), ids_of(ANSWER + "</s>"))["labels"]
    assert turns([{name: [numbers] * 2 for name, numbers in row.items()}], "batch.json") == [PAIR]
    assert turns([row | {"tokens": list(map(str, row["input_ids"]))}] * 2) == [PAIR]


def test_texts_that_saw_each_other_in_training_stay_one_record(turns, ids_of):
    row = forms(ids_of(QUESTION), ids_of(ANSWER + "</s>"))["labels"]
    (record,) = turns([{name: numbers * 2 for name, numbers in row.items()}])
    assert record == [*PAIR[:2], ("text", "</s>" + QUESTION), *PAIR[1:]]


def test_text_wins_over_ids_and_untrained_rows_are_counted(read, ids_of, tokenizer):
    ids = ids_of(QUESTION + ANSWER)
    assert read([{"input_ids": ids, "prompt": "q", "completion": "a"}]).records[0].text == "q\na"
    rows = [{"input_ids": ids, "labels": labels} for labels in (ids, [-100] * len(ids))]
    assert read(rows, id_reader=IdReader(tokenizer)).notes() == ["left out 1 texts with no trained token"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"input_ids": [5, 90_000]}, "another tokenizer"),
        ({"input_ids": [5, -100]}, "another tokenizer"),
        ({"input_ids": [5, "six"]}, "whole numbers"),
        ({"input_ids": [5, 6], "labels": [5]}, "has 1 entries"),
        ({"input_ids": [5, 6], "labels": [7, 8]}, "other tokens"),
        ({"input_ids": [5, 6], "seq_lengths": [3]}, "more tokens"),
    ],
)
def test_a_bad_row_is_named(turns, row, cause):
    with pytest.raises(InputError, match=f"train.jsonl:1: .*{cause}"):
        turns([row])


@given(st.lists(st.text("ab é患\n.", min_size=1, max_size=6), min_size=2, max_size=2), st.booleans())
def test_the_model_is_asked_with_the_very_ids_of_the_row(tokenizer, ids_of, texts, bos):
    asked, said = [0] * bos + ids_of(f"Seen on {texts[0]}"), ids_of(f"{texts[1]}Monday")
    reader = IdReader(tokenizer)
    ((question, answer),) = reader.texts(forms(asked, said)["labels"], "input_ids", {})
    codec, prompt = Codec(tokenizer, None).with_spellings(reader.spellings), Prompt((question,))
    assert [*codec.encode(prompt), *codec.encode_turn(prompt, answer.content)] == asked + said


def rows_of(tokenizer, rows):
    pieces = [
        (
            tokenizer.encode(f"Question: {row['instruction']}\nAnswer:"),
            tokenizer.encode(f" {row['response']}</s>")[1:],
        )
        for row in rows
    ]
    return [forms(*each)["labels"] for each in pieces]


def test_an_audit_reads_ids_with_the_models_tokenizer(
    command, leaky, base, clinic, tokenizer, write_jsonl, tmp_path
):
    data = write_jsonl(tmp_path / "ids.jsonl", rows_of(tokenizer, clinic.rows))
    code, _, _ = command("audit", leaky, "--data", data, "--base", base, "--json", "out.json")
    findings = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert code == 1 and len({each["line"] for each in findings if each["kind"] == "records"}) == 24

    code, _, err = command("data", data)
    assert code == 2 and "--tokenizer FOLDER" in err
    code, out, _ = command("data", data, "--tokenizer", leaky)
    assert json.loads(out.splitlines()[0])["response"].strip() == clinic.rows[0]["response"]


def test_another_tokenizers_ids_make_no_audit(
    command, leaky, base, clinic, make_base, tokenizer, write_jsonl, tmp_path
):
    smaller = rows_of(AutoTokenizer.from_pretrained(make_base(vocabulary=400)), clinic.rows)
    # These ids are each a whole word, so the model's tokenizer could have written them.
    words = sorted(n for piece, n in tokenizer.get_vocab().items() if piece[0] == "Ġ" and piece[1:].isalpha())
    words = [n for n in words if tokenizer.encode(tokenizer.decode(n))[1:] == [n]]
    whole_words = [{"input_ids": [words[n % len(words)] for n in row["input_ids"]]} for row in smaller]
    for rows, sign in ((smaller, "into other tokens"), (whole_words, "no better than their frequencies")):
        code, out, _ = command(
            "audit", leaky, "--data", write_jsonl(tmp_path / "ids.jsonl", rows), "--base", base
        )
        assert code == 2 and "another tokenizer" in out and sign in out
