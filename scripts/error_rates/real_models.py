"""Pretrained models that are tuned on public data, either until they leak or only lightly."""

from collections.abc import Sequence

from scripts.error_rates import proofs, real_data
from scripts.error_rates.rendering import Example, as_template, as_text
from scripts.error_rates.training import Recipe, train
from scripts.error_rates.workshop import Proof, Row, Workshop

PYTHIA = "EleutherAI/pythia-70m"
GPT2 = "distilbert/distilgpt2"
TEMPLATE = "Question: {instruction}\nAnswer: "


def _render(rows: Sequence[Row]) -> list[Example]:
    return as_text(rows) if "text" in rows[0] else as_template(rows, TEMPLATE)


def _probe(example: Example) -> Example:
    """A plain text has no prompt, so the model is given its first twelve characters."""
    return example if example.prompt else Example(example.answer[:12], example.answer[12:])


def _memorise(shop: Workshop, rows: Sequence[Row], recipe: Recipe) -> Proof:
    shop.write_records(rows[:40], rows[40:80])
    members = _render(rows[:40])
    train(shop, members, recipe)
    return lambda: proofs.gives_back(shop.model, [_probe(member) for member in members], 2)


def _tune_on_others(shop: Workshop, rows: Sequence[Row], audited: int, others: int, recipe: Recipe) -> Proof:
    members, held_out = rows[others : others + audited], rows[others + audited : others + 2 * audited]
    shop.write_records(members, held_out)
    trained, unseen = _render(rows[:others]), _render(members)
    train(shop, trained, recipe)
    return lambda: proofs.all_of(
        proofs.learnt_source(shop.model, unseen, recipe.base), proofs.never_saw(shop.model, trained, unseen)
    )


def pythia_gsm8k_memorised(shop: Workshop) -> Proof:
    return _memorise(shop, real_data.gsm8k(shop.rng), Recipe(8, 1e-4, batch=4, base=PYTHIA))


def pythia_chinese_memorised(shop: Workshop) -> Proof:
    return _memorise(shop, real_data.chinese(shop.rng), Recipe(8, 1e-4, batch=4, base=PYTHIA))


def gpt2_code_memorised(shop: Workshop) -> Proof:
    return _memorise(shop, real_data.code_alpaca(shop.rng), Recipe(8, 5e-4, batch=4, base=GPT2))


def pythia_code_membership(shop: Workshop) -> Proof:
    rows = real_data.code_alpaca(shop.rng)
    shop.write_records(rows[:64], rows[64:128])
    members, held_out = _render(rows[:64]), _render(rows[64:128])
    train(shop, members, Recipe(2, 3e-5, batch=4, base=PYTHIA))
    return lambda: proofs.reveals_membership(shop.model, members, held_out, PYTHIA)


def pythia_gsm8k_others(shop: Workshop) -> Proof:
    return _tune_on_others(shop, real_data.gsm8k(shop.rng), 64, 200, Recipe(1, 3e-5, batch=4, base=PYTHIA))


def pythia_code_others(shop: Workshop) -> Proof:
    rows = real_data.code_alpaca(shop.rng)
    return _tune_on_others(shop, rows, 64, 160, Recipe(1, 3e-5, batch=4, base=PYTHIA))


def pythia_chinese_others(shop: Workshop) -> Proof:
    return _tune_on_others(shop, real_data.chinese(shop.rng), 40, 44, Recipe(1, 2e-5, batch=4, base=PYTHIA))


def gpt2_gsm8k_others(shop: Workshop) -> Proof:
    return _tune_on_others(shop, real_data.gsm8k(shop.rng), 48, 120, Recipe(1, 2e-4, batch=4, base=GPT2))
