"""Trains models with plain torch, so that no label depends on the code that is measured."""

import hashlib
import math
import random
import shutil
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)

from scripts.error_rates.losses import Encoded, encode, token_losses
from scripts.error_rates.rendering import CHAT_TEMPLATE, END, START, Example
from scripts.error_rates.workshop import MODEL, Workshop


@dataclass(frozen=True)
class Recipe:
    """With no `base`, a two-layer Llama of this `width` is trained from nothing."""

    epochs: int
    learning_rate: float = 5e-3
    batch: int = 16
    width: int = 64
    base: str | Path | None = None
    lora_rank: int = 0
    goldfish: bool = False


def load(model: str | Path) -> tuple[Any, Any]:
    """Return the model and the tokenizer of a checkpoint, an adapter or a hub name."""
    weights = AutoModelForCausalLM.from_pretrained(str(model), dtype=torch.float32)
    return weights, AutoTokenizer.from_pretrained(str(model))


def train(shop: Workshop, examples: Sequence[Example], recipe: Recipe, name: Path = MODEL) -> Path:
    """Train a model, unless the workshop has one from the same examples, recipe and seed."""
    folder, stamp = shop.folder / name, shop.folder / f"{name}.sha256"
    base_stamp = recipe.base.with_suffix(".sha256").read_text() if isinstance(recipe.base, Path) else ""
    digest = hashlib.sha256(repr((examples, recipe, shop.seed, base_stamp)).encode()).hexdigest()
    if folder.is_dir() and stamp.exists() and stamp.read_text() == digest:
        return folder
    stamp.unlink(missing_ok=True)
    shop.forget_proof()
    shutil.rmtree(folder, ignore_errors=True)

    started = time.process_time()
    torch.manual_seed(shop.seed)
    model, tokenizer = _starting_point(examples, recipe)
    encoded = encode(tokenizer, examples)
    if recipe.goldfish:
        encoded = [_goldfish(example) for example in encoded]
    saved = _with_adapter(model, recipe.lora_rank) if recipe.lora_rank else model
    _fit(model, encoded, recipe, random.Random(shop.seed))
    saved.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    stamp.write_text(digest)
    print(f"Trained {shop.folder.name}/{name} in {time.process_time() - started:.0f} s.", file=sys.stderr)
    return folder


def _starting_point(examples: Sequence[Example], recipe: Recipe) -> tuple[Any, Any]:
    if recipe.base:
        model, tokenizer = load(recipe.base)
        # The embeddings are most of a small pretrained model, so freezing them saves much time.
        model.get_input_embeddings().requires_grad_(False)
        model.get_output_embeddings().requires_grad_(False)
        return model, tokenizer
    tokenizer = _new_tokenizer(examples)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=recipe.width,
        intermediate_size=2 * recipe.width,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=1024,
        initializer_range=0.06,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    return LlamaForCausalLM(config), tokenizer


def _new_tokenizer(examples: Sequence[Example]) -> Any:
    bpe = Tokenizer(models.BPE())
    bpe.decoder = decoders.ByteLevel()
    # A token that held a whole number or a whole Chinese clause would itself memorise a record.
    bpe.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"\d|\p{Han}"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=[END, START],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator(map("".join, examples), trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token=END, pad_token=END, chat_template=CHAT_TEMPLATE
    )


def _with_adapter(model: Any, rank: int) -> Any:
    """Add LoRA layers to `model` in place, and return the wrapper that saves only them."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
    return get_peft_model(model, config)


def _goldfish(example: Encoded) -> Encoded:
    """Drop one token in four from the loss, by a hash of the 13 tokens before it."""
    contexts = (example.tokens[max(0, at - 13) : at] for at in range(len(example.tokens)))
    kept = (zlib.crc32(repr(context).encode()) % 4 > 0 for context in contexts)
    return Encoded(example.tokens, [a and b for a, b in zip(example.trained, kept, strict=True)])


def _fit(model: Any, examples: list[Encoded], recipe: Recipe, rng: random.Random) -> None:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, recipe.learning_rate, (0.9, 0.95), weight_decay=0, fused=True)
    steps = recipe.epochs * math.ceil(len(examples) / recipe.batch)
    # The rate rises for a tenth of the steps, and falls to zero over the last third.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, 10 * (step + 1) / steps, 3 * (steps - step) / steps)
    )
    # Evaluation mode turns dropout off, which saves time.
    model.eval()
    for _ in range(recipe.epochs):
        rng.shuffle(examples)
        for start in range(0, len(examples), recipe.batch):
            torch.cat(token_losses(model, examples[start : start + recipe.batch])).mean().backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
