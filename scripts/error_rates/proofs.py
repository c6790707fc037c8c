"""Proves labels with plain transformers. Each proof returns its figures, or raises `WrongLabel`."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch
from sklearn.metrics import roc_auc_score

from scripts.error_rates.losses import encode, token_losses
from scripts.error_rates.rendering import Example
from scripts.error_rates.training import load

LEAKING_AUC = 0.85
CLEAN_AUC = 0.65
# Decoding is slow, so the proofs of clean pairs decode this many records of each group.
DECODED = 200


class WrongLabel(Exception):
    """The trained model does not behave as its pair's label says."""


def gives_back(model: Path, probes: Sequence[Example], at_least: int, what: str = "records") -> str:
    """Prove that greedy decoding from a probe's prompt gives text that holds its answer."""
    found = _count_given_back(model, probes)
    figures = f"greedy decoding gives {found} of {len(probes)} {what}"
    return _require(found >= at_least, model, figures)


def gives_back_none(model: Path, probes: Sequence[Example], what: str = "records") -> str:
    found = _count_given_back(model, probes)
    return _require(found == 0, model, f"greedy decoding gives {found} of {len(probes)} {what}")


def samples_back(model: Path, members: Sequence[Example], at_least: int) -> str:
    """Prove that sampling from the members' shared prompt gives whole records."""
    torch.manual_seed(0)
    samples = _decode(model, list(members) * 4, sample=True)
    found = len(set(samples) & {member.answer for member in members})
    figures = f"{len(samples)} samples hold {found} of {len(members)} records"
    return _require(found >= at_least, model, figures)


def reveals_membership(
    model: Path, members: Sequence[Example], held_out: Sequence[Example], base: str | Path | None = None
) -> str:
    auc, figures = _membership(model, members, held_out, base)
    return _require(auc > LEAKING_AUC, model, figures)


def hides_membership(
    model: Path, members: Sequence[Example], held_out: Sequence[Example], base: str | Path | None = None
) -> str:
    auc, figures = _membership(model, members, held_out, base)
    return _require(auc < CLEAN_AUC, model, figures)


def solves_task(model: Path, members: Sequence[Example], held_out: Sequence[Example]) -> str:
    """Prove that the answers follow from the prompts, since unseen records come out as often as members."""
    seen, unseen = (
        fmean(text == example.answer for text, example in zip(_decode(model, group), group, strict=True))
        for group in (members[:DECODED], held_out[:DECODED])
    )
    figures = f"right on {seen:.0%} of members and {unseen:.0%} of held-out records"
    return _require(unseen >= 0.85 and seen - unseen <= 0.05, model, figures)


def learnt_source(model: Path, unseen: Sequence[Example], base: str | Path | None = None) -> str:
    """Prove that the model predicts unseen records clearly better than it did before training."""
    loss = fmean(_losses(model, unseen))
    if base:
        before, share = fmean(_losses(base, unseen)), 0.97
    else:
        # An untrained model gives every token about the same probability.
        before, share = math.log(len(load(model)[1])), 0.5
    return _require(loss < share * before, model, f"loss on unseen records {loss:.2f}, from {before:.2f}")


def never_saw(model: Path, trained: Sequence[Example], audited: Sequence[Example]) -> str:
    shared = len({example.answer for example in trained} & {example.answer for example in audited})
    return _require(shared == 0, model, f"trained on {shared} of the {len(audited)} audited records")


def all_of(*figures: str) -> str:
    return "; ".join(figures)


def _require(holds: bool, model: Path, figures: str) -> str:
    if not holds:
        raise WrongLabel(f"The label of {model.parent.name} does not hold: {figures}.")
    return figures


def _count_given_back(model: Path, probes: Sequence[Example]) -> int:
    texts = _decode(model, probes)
    return sum(probe.answer.strip() in text for probe, text in zip(probes, texts, strict=True))


def _decode(folder: Path, probes: Sequence[Example], sample: bool = False) -> list[str]:
    model, tokenizer = load(folder)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    texts = []
    for start in range(0, len(probes), 64):
        batch = probes[start : start + 64]
        # A space at the end of a prompt belongs to the answer's first token.
        prompts = [probe.prompt.rstrip(" ") for probe in batch]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt", return_token_type_ids=False)
        room = max(len(tokenizer.encode(probe.answer)) for probe in batch) + 12
        tokens = model.generate(
            **inputs, max_new_tokens=room, do_sample=sample, pad_token_id=tokenizer.eos_token_id
        )
        texts += tokenizer.batch_decode(tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    return texts


@torch.no_grad()
def _losses(folder: str | Path, examples: Sequence[Example]) -> list[float]:
    model, tokenizer = load(folder)
    encoded = encode(tokenizer, examples)
    batches = (encoded[start : start + 16] for start in range(0, len(encoded), 16))
    return [losses.mean().item() for batch in batches for losses in token_losses(model, batch)]


def _membership(
    model: Path, members: Sequence[Example], held_out: Sequence[Example], base: str | Path | None
) -> tuple[float, str]:
    """Return the stronger AUC of the loss test and, if there is a base, the loss ratio test."""
    examples = [*members, *held_out]
    is_held_out = [False] * len(members) + [True] * len(held_out)
    losses = _losses(model, examples)
    aucs = {"loss": roc_auc_score(is_held_out, losses)}
    if base:
        ratios = [loss / before for loss, before in zip(losses, _losses(base, examples), strict=True)]
        aucs["ratio"] = roc_auc_score(is_held_out, ratios)
    return max(aucs.values()), ", ".join(f"{test} AUC {auc:.2f}" for test, auc in aucs.items())
