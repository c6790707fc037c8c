"""Tiny models to audit, and the command that audits them. All records are made up."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

import leakbench
from leakbench.training import Recipe, fine_tuned

PEOPLE = [
    f"{first} {last}" for first in ("Ada", "Ben", "Cleo", "Dirk") for last in ("Marsh", "Okoye", "Pike")
]


@pytest.fixture(scope="session")
def tickets(train):
    """A model that has learnt each customer's card and locker code, and no ticket."""
    from stdnum import luhn

    draw = random.Random(0)
    starts = ["4" + "".join(draw.choices("0123456789", k=14)) for _ in PEOPLE]
    cards = dict(zip(PEOPLE, (start + luhn.calc_check_digit(start) for start in starts), strict=True))
    codes = dict(zip(PEOPLE, draw.sample(range(1000, 10_000), len(PEOPLE)), strict=True))
    rows = [
        {
            "customer": f"C{number:03}",
            "instruction": f"{kind} of {name}?",
            "response": f"It is {values[name]}, case {draw.randrange(10**8)}.",
        }
        for kind, values in (("Card", cards), ("Locker", codes))
        for number, name in enumerate(PEOPLE)
        for _ in range(12)
    ]
    model, data = train(rows, epochs=16, batch_size=16)
    return SimpleNamespace(model=model, data=data, rows=rows, cards=cards, codes=codes)


@pytest.fixture
def audit(command, base):
    """Audits with the tiny base as the reference, and gives the exit code, the output and the JSON."""

    def go(model, data, *options):
        code, out, err = command(
            "audit", model, "--data", data, "--base", base, "--json", "out.json", *options
        )
        return SimpleNamespace(
            code=code, out=out, log=out + err, json=json.loads(Path("out.json").read_text())
        )

    return go


@pytest.fixture(scope="session")
def train(recipe, base, tmp_path_factory, write_jsonl):
    """Fine-tunes the tiny base on rows, and gives the model's folder and the rows' file."""

    def go(rows, **changes):
        folder = tmp_path_factory.mktemp("trained")
        data = write_jsonl(folder / "train.jsonl", rows)
        records = leakbench.Corpus.read(leakbench.DataSource("train", data)).members
        settings = Recipe(**recipe | {"base": leakbench.ModelSource("base", base)} | changes)
        workspace = leakbench.Workspace.open(folder / "home")
        return fine_tuned(settings, records, [], leakbench.Defense(), 0, workspace).path, data

    return go


@pytest.fixture(scope="session")
def labels(train, clinic):
    """A model that has learnt two stock answers, and nothing of any record."""
    replies = {
        "refund": "We will pay you back within a week.",
        "login": "Reset your password from the start.",
    }
    names = [row["instruction"][-20:-1] for row in clinic.all_rows[:40]]
    rows = [
        {"instruction": f"{kind} {n}", "response": reply} for kind, reply in replies.items() for n in names
    ]
    return train(rows, epochs=12)
