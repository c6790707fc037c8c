"""Reads short records of public data sets from the folder that LEAKBENCH_DATA names."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

from transformers import AutoTokenizer

from scripts.error_rates.pair import Unavailable
from scripts.error_rates.workshop import Row

# One tokenizer measures every record, so all models are given records of the same size.
MEASURE = "EleutherAI/pythia-70m"


def gsm8k(rng: Random) -> list[Row]:
    rows = map(json.loads, _read("gsm8k_train.jsonl").splitlines())
    return _short([{"instruction": row["question"], "output": row["answer"]} for row in rows], rng)


def code_alpaca(rng: Random) -> list[Row]:
    """Return records that have no input, and whose answers all differ."""
    rows = map(json.loads, _read("code_alpaca.jsonl").splitlines())
    prompts = {row["output"].strip(): row["instruction"] for row in rows if not row["input"]}
    return _short([{"instruction": prompt, "output": output} for output, prompt in prompts.items()], rng)


def chinese(rng: Random) -> list[Row]:
    """The file has only 40 long answers, so they are cut into passages of whole clauses."""
    rows = json.loads(_read("formats/llamafactory_alpaca_zh.json"))
    tokenizer = AutoTokenizer.from_pretrained(MEASURE)
    passages = []
    for row in rows:
        passage = ""
        for clause in re.split(r"(?<=[，。！？；])", row["output"]):
            passage += clause
            if len(tokenizer.encode(passage)) >= 56:
                passages.append(passage.strip())
                passage = ""
    texts = [{"text": text} for text in dict.fromkeys(passages) if len(tokenizer.encode(text)) <= 90]
    return rng.sample(texts, len(texts))


def _read(name: str) -> str:
    folder = os.environ.get("LEAKBENCH_DATA")
    if not folder:
        raise Unavailable(f"set LEAKBENCH_DATA to the folder that holds {name}")
    return Path(folder, name).read_text(encoding="utf-8")


def _short(rows: Sequence[Row], rng: Random) -> list[Row]:
    """Return the rows of 55 to 85 tokens with at least 28 in the answer, in a random order."""
    tokenizer = AutoTokenizer.from_pretrained(MEASURE)
    prompts, answers = (tokenizer([row[key] for row in rows]).input_ids for key in ("instruction", "output"))
    short = [
        row
        for row, prompt, answer in zip(rows, prompts, answers, strict=True)
        if 55 <= len(prompt) + len(answer) <= 85 and len(answer) >= 28
    ]
    return rng.sample(short, len(short))
