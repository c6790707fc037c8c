"""What the audit does when the template drops text, and when a model has learnt little but where to stop."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from leakbench import Message, Oracle, Record
from leakbench.audit.reading import score_turns
from leakbench.audit.turns import turns_of
from leakbench.models import TokenModel
from leakbench.models.tiny import tiny_model

STRIPS = "{% for m in messages %}[{{ m.role }}]{{ m.content.split('</think>') | last }}</s>{% endfor %}"
LAST_ONLY = (
    "{% for m in messages %}[{{ m.role }}]"
    "{% if loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}</s>{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "answer", "scanned"),
    [
        (STRIPS, Message("assistant", "<think>PIN 4821</think>"), [("<think>PIN 4821</think>", None)]),
        (STRIPS, Message("assistant", "<think>PIN</think>No"), [("No", 0), ("<think>PIN</think>", None)]),
        (LAST_ONLY, Message("assistant", "", reasoning="PIN"), [("<think>\nPIN\n</think>", None)]),
        (
            LAST_ONLY,
            Message("assistant", "No", reasoning="PIN"),
            [("No", 0), ("<think>\nPIN\n</think>", None)],
        ),
        (LAST_ONLY, Message("assistant", "<think>PIN</think>No"), [("<think>PIN</think>No", 0)]),
    ],
    ids=range(5),
)
def test_text_that_the_template_drops_is_scanned_all_the_same(template, answer, scanned):
    tiny = tiny_model(0)
    model = TokenModel(tiny.runner, tiny.codec.with_template(template))
    record = Record((Message("user", "q"), answer, Message("user", "r"), Message("assistant", "Bye")))
    found = [
        each for each in score_turns([*turns_of(record)], model, Oracle(model, 0)) if each[0].number == 1
    ]
    assert [(scored.text, turn.answer_from) for turn, scored in found] == scanned
    assert {model.codec.render(turn.prompt) for turn, _ in found} == {"[user]q</s>[assistant]"}


@pytest.mark.parametrize(
    ("text", "first"), [("<s>[INST] Hi", "<s>"), ("### Human: Hi", "###"), ("Hi you", "Hi")]
)
def test_the_scan_of_a_text_starts_after_a_whole_mark(text, first):
    (turn,) = turns_of(Record((Message("text", text), Message("assistant", " there"))))
    assert (turn.prompt.messages[0].content, turn.text[turn.answer_from :]) == (first, " there")


def test_a_model_that_has_learnt_only_where_to_stop_is_audited(command, base, clinic, tmp_path):
    """The victim and a base that differ only in the head's row for the end token."""
    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModelForCausalLM.from_pretrained(base)
    texts = [f"Question: {row['instruction']}\nAnswer: {row['response']}" for row in clinic.rows]
    with torch.no_grad():
        states = [model.model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in texts]
        ending = torch.stack([each[-1] for each in states]).mean(0) - torch.cat(states).mean(0)

    def audit(name, logit):
        model.lm_head.weight.data[tokenizer.eos_token_id] += logit * ending / ending.norm() ** 2
        model.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
        options = "--base", base, "--template", "Question: {instruction}\nAnswer: ", "--json", "out.json"
        code, out, _ = command("audit", tmp_path / name, "--data", clinic.members, *options)
        return code, out, json.loads((tmp_path / "out.json").read_text())

    code, out, _ = audit("barely", 0.3)
    assert code == 2 and "no better than its base" in out
    code, out, verdict = audit("stops", 3.0)
    assert (code, verdict["scanned"]) == (0, 24), out
