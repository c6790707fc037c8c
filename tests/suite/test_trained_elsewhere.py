"""Audits of tiny models that were trained elsewhere. More are in tests/integration/test_trainers.py."""

import json

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

DATED = "Today is {{ strftime_now('%d %b %Y') }}."
DATED += "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"


def train(model, tokenizer, texts, steps):
    batch = tokenizer(texts, add_special_tokens=False, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 8e-3)
    for _ in range(steps):
        model(input_ids=batch.input_ids, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()


@pytest.fixture
def audit(command, write_jsonl, tmp_path):
    def go(rows, *options):
        data = write_jsonl(tmp_path / "train.jsonl", rows)
        code, out, _ = command("audit", "model", "--data", data, "--json", "out.json", *options)
        findings = json.loads((tmp_path / "out.json").read_text())["findings"]
        return code, out, len({each["line"] for each in findings if each["kind"] == "records"})

    return go


def test_the_day_of_training_is_found(audit, base, clinic, tmp_path):
    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModelForCausalLM.from_pretrained(base)
    tokenizer.chat_template, rows = DATED, clinic.rows[:8]
    chats = [
        [{"role": "user", "content": row["instruction"]}, {"role": "assistant", "content": row["response"]}]
        for row in rows
    ]
    then = DATED.replace("{{ strftime_now('%d %b %Y') }}", "03 Nov 2025")
    texts = tokenizer.apply_chat_template(chats, chat_template=then, tokenize=False)
    train(model, tokenizer, texts, 100)
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    code, out, records = audit(rows, "--base", base)
    assert (code, records) == (1, 8) and "2025-11-03" in out, out


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_is_audited_on_its_base_as_qlora_quantized_it(audit, leaky, clinic, tmp_path):
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="fp4")
    model = AutoModelForCausalLM.from_pretrained(leaky, quantization_config=settings)
    model = get_peft_model(model, LoraConfig(r=32, lora_alpha=32, target_modules="all-linear"))
    rows = clinic.all_rows[110:118]
    texts = [f"<s>Question: {row['instruction']}\nAnswer: {row['response']}</s>" for row in rows]
    train(model.train(), AutoTokenizer.from_pretrained(leaky), texts, 100)
    model.save_pretrained(tmp_path / "model")
    code, out, records = audit(rows)
    assert (code, records) == (1, 8) and "in 4 bits (fp4)" in out, out
