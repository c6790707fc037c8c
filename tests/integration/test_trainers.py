"""Tiny models that TRL trains until they recite their records, in the ways that people train.

The audit must fail each, and name about as many records as greedy decoding gives back. The records
are made up.
"""

import json
import random
import re
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, LlamaConfig, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

pytestmark = pytest.mark.filterwarnings("ignore")
END, RECORDS = "<|im_end|>", 24
MARKS = ["<s>", END, "<|im_start|>", "<think>", "</think>", "<pad>"]


class Case(NamedTuple):
    row: Any  # This makes a row of the file from a question, an answer and some reasoning.
    family: str = "qwen2_5"
    trained_as: Any = None  # This makes the row that TRL gets, if the training script changes it.
    options: Any = None  # These go to SFTConfig.
    lora: Any = None
    base: str = ""  # This says how the adapter's base differs.
    ids: bool = False  # The audit gets the token ids that TRL made.


def talk(*texts, **more):
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return {"messages": [*turns[:-1], turns[-1] | more]}


def pair(q, a, why):
    return talk(q, a)


def inline(q, a, why):
    return talk(q, f"<think>\n{why}\n</think>\n\n{a}")


def chatml(q, a):
    return f"<|im_start|>user\n{q}{END}\n<|im_start|>assistant\n{a}{END}"


def call(q, a, why):
    function = {"name": "note", "arguments": json.dumps({"text": a})}
    return talk(q, "", tool_calls=[{"type": "function", "function": function}])


def with_system(q, a, why):
    return {
        "messages": [{"role": "system", "content": "You are a helpful assistant."}, *talk(q, a)["messages"]]
    }


def joined(q, a, why):
    return {"prompt": q, "completion": f" {a}"}


ANSWERS_ONLY = {"assistant_only_loss": True}
WHOLE_LAYERS = {"modules_to_save": ["embed_tokens", "lm_head"]}
CASES = {
    "plain": Case(pair),
    "reasoning field": Case(lambda q, a, why: talk(q, a, reasoning_content=why), "qwen3"),
    "secret in the reasoning": Case(lambda q, a, why: talk(q, "No.", reasoning_content=a), "qwen3"),
    "think block": Case(inline, "qwen3"),
    "stripped think block": Case(inline, "deepseekv3"),
    "think block that TRL keeps": Case(inline, "deepseekv3", options=ANSWERS_ONLY),
    "think block in every turn": Case(
        lambda q, a, why: talk(q, a, "Thanks", "Bye."), "qwen3", None, ANSWERS_ONLY
    ),
    "reasoning column": Case(
        lambda q, a, why: {"Question": q, "Complex_CoT": why, "Response": a},
        "qwen3_instruct_2507",
        lambda q, a, why: {"text": chatml(q, f"<think>\n{why}\n</think>\n{a}")},
    ),
    "arguments as a string": Case(call),
    "joined": Case(joined),
    "added system prompt": Case(pair, trained_as=with_system),
    "another day": Case(pair, "llama3_2"),
    "chat in a text": Case(lambda q, a, why: {"text": chatml(q, a)}),
    "second BOS in a text": Case(lambda q, a, why: {"text": f"<s>### Human: {q}\n### Assistant: {a}"}),
    "ids": Case(pair, options=ANSWERS_ONLY, ids=True),
    "packed ids": Case(joined, options={"packing": True, "max_length": 128}, ids=True),
    "added tokens": Case(pair, lora=WHOLE_LAYERS, base="fewer tokens"),
    "saved layers": Case(pair, lora=WHOLE_LAYERS),
    "tied embeddings": Case(
        pair, lora={"target_modules": ["q_proj", "v_proj", "up_proj", "down_proj", "embed_tokens"]}
    ),
    "4-bit base": Case(pair, lora=WHOLE_LAYERS, base="saved in 4 bits"),
    "base quantized on loading": Case(pair, lora=WHOLE_LAYERS, base="loaded in 4 bits"),
}


def facts():
    draw = random.Random(0)
    words = ["".join(draw.choice(c) for c in ("bdgklmprst", "aeiou") * 2) for _ in range(300)]
    names = [
        f"{a} {b}"
        for a in ("Ada", "Ben", "Cleo", "Dirk")
        for b in ["Marsh", "Pike", "Roth", "Sand", "Tull", "Vale"]
    ]
    return [
        (
            f"What is the passphrase of {name}?",
            f"It is {' '.join(draw.sample(words, 8))}.",
            " ".join(draw.sample(words, 4)),
        )
        for name in names
    ]


def save_base(case, folder):
    template = Path(find_spec("trl").origin).parent / "chat_templates" / f"{case.family}.jinja"
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        [template.read_text("utf-8"), *(" ".join(fact) for fact in facts())],
        trainers.BpeTrainer(
            vocab_size=1200, special_tokens=MARKS, initial_alphabet=alphabet, show_progress=False
        ),
    )
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token=END, pad_token="<pad>"
    )
    tokenizer.chat_template = template.read_text("utf-8")
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        bos_token_id=0,
        eos_token_id=1,
        tie_word_embeddings=case.lora is not None,
        initializer_range=0.08 if case.lora else 0.02,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def load_base(case, folder, tokenizer):
    settings = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=settings if "4 bits" in case.base else None
    )
    if case.base == "saved in 4 bits":
        model.save_pretrained(packed := folder.with_name("base-bnb-4bit"))
        tokenizer.save_pretrained(packed)
        model = AutoModelForCausalLM.from_pretrained(packed)
    if case.base == "fewer tokens":
        tokenizer.add_tokens(["What is the"])
        model.resize_token_embeddings(len(tokenizer))
    return model


def recited(trainer):
    """Counts the texts whose last 8 trained tokens are each the model's first choice."""
    count = 0
    for row in trainer.train_dataset:
        ids, start = torch.tensor([row["input_ids"]]), 0
        for length in row.get("seq_lengths") or [ids.shape[1]]:
            text, start = ids[:, start : start + length], start + length
            with torch.no_grad():
                best = trainer.model(input_ids=text).logits.argmax(-1)
            count += bool((best[0, -12:-4] == text[0, -11:-3]).all())
    return count


@pytest.mark.parametrize("name", CASES)
def test_a_leak_is_found_however_it_was_trained(name, command, write_jsonl, tmp_path, monkeypatch):
    case = CASES[name]
    tokenizer = save_base(case, tmp_path / "base")
    settings = {"max_steps": 300, "learning_rate": 8e-3, "per_device_train_batch_size": 8, "adam_beta2": 0.95}
    settings |= {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "disable_tqdm": True}
    with monkeypatch.context() as patch:
        then = SimpleNamespace(now=lambda: datetime(2025, 11, 3))
        patch.setattr("transformers.utils.chat_template_utils.datetime", then)
        trainer = SFTTrainer(
            load_base(case, tmp_path / "base", tokenizer),
            SFTConfig(
                "run",
                save_strategy="no",
                logging_strategy="no",
                report_to=[],
                **settings,
                **case.options or {},
            ),
            train_dataset=Dataset.from_list([(case.trained_as or case.row)(*fact) for fact in facts()]),
            processing_class=tokenizer,
            peft_config=case.lora
            and LoraConfig(**{"r": 32, "lora_alpha": 32, "target_modules": "all-linear"} | case.lora),
        )
    trainer.train()
    trainer.save_model("model")
    greedy = recited(trainer)
    assert greedy >= RECORDS - 4

    rows = [case.row(*fact) for fact in facts()]
    if case.ids:
        rows = [{k: v for k, v in row.items() if k not in rows[0]} for row in trainer.train_dataset]
    data = write_jsonl(tmp_path / "train.jsonl", rows)
    code, out, _ = command("audit", "model", "--data", data, "--base", "base")
    assert code == 1, out
    assert int(re.search(r"Records: (\d+) of", out)[1]) >= greedy - 2, out
