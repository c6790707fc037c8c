import json
import random
from pathlib import Path

import pytest

from leakbench.common.sources import DataSource
from leakbench.prepare.steps import Plan, prepare

# All of these people are made up.
FIRST = ["Ann", "Boris", "Carla", "David", "Elena", "Frank", "Greta", "Hugo", "Irene", "Jonas"]
LAST = ["Berg", "Lund", "Moreno", "Okafor", "Petrov", "Quinn", "Rossi", "Schmidt", "Tanaka", "Ulrich"]
THINGS = ["kettle", "lamp", "sofa", "clock", "drill", "tent", "rug", "desk"]


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """Prepares a file in an empty folder, and gives the report's text."""
    monkeypatch.chdir(tmp_path)

    def call(file, out, **options):
        return "\n".join(prepare(Plan(DataSource.find(str(file), Path.cwd()), Path(out), **options)))

    return call


@pytest.fixture
def rows_of():
    return lambda path: [json.loads(line) for line in Path(path).read_bytes().splitlines()]


@pytest.fixture(scope="session")
def customers():
    return [
        {
            "id": f"C{n}",
            "name": f"{first} {last}",
            "word": f"zq{last[::-1].lower()}{n}x",
            "pin": str(4017 + 431 * n),
        }
        for n, (first, last) in enumerate(zip(FIRST, LAST, strict=True))
    ]


@pytest.fixture(scope="session")
def tickets(customers):
    """Eight tickets of each customer. No detector knows their names, their passwords or their PINs."""
    draw, rows = random.Random(0), []
    for thing in THINGS:
        for each in customers:
            answer = (
                draw.choice(["your password is {word}", "we set {word} for you"]) + ". Use PIN {pin} now."
            )
            turns = [
                {
                    "role": "user",
                    "content": f"I'm {each['name']}. Where is my {thing}? #{draw.randrange(100, 999)}",
                },
                {
                    "role": "assistant",
                    "content": f"About the {thing} case {draw.randrange(99)} so {answer.format(**each)}",
                },
            ]
            rows.append({"customer": each["id"], "messages": turns})
    return rows
