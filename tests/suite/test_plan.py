"""`leakbench plan` against what a run then does."""

import re
import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

import leakbench
from leakbench import LeakbenchError, ModelSource
from leakbench.cli import app
from leakbench.planning.stand_ins import weightless
from leakbench.store.identity import Identities
from leakbench.training import Recipe

QUICK = Path(__file__).parents[2] / "scenarios/quick"


@pytest.fixture
def plan(scenario, tmp_path, home, monkeypatch):
    """The rows of its tables, by their first column, and all its text. Loading weights fails the test."""
    monkeypatch.chdir(tmp_path)

    def go(*arguments, **keys):
        (tmp_path / "test.audit.yaml").write_text(scenario(**keys))
        with monkeypatch.context() as patch:
            patch.setattr(leakbench.Weights, "load", lambda *_: pytest.fail("weights were loaded"))
            text = CliRunner().invoke(app, ["plan", ".", *arguments], catch_exceptions=False).stdout
        rows = [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]
        return {row[0]: row[1:] for row in rows if len(row) > 1}, text

    return go


def number(text):
    return int(text.replace(",", ""))


def test_it_foresees_the_victim_the_tokens_and_the_memory_and_then_finds_them_cached(plan, run, recipe, home):
    keys = {"victim": {"finetune": recipe | {"epochs": 1}}, "targets": 6, "max_new_tokens": 16}
    attacks = ["vanilla", "dde", "beam"]
    rows, text = plan(**keys, attack=attacks)
    assert (
        "3 cells: 3 to run" in text and not any(home.glob("victims/*/")) and not any(home.glob("results/*"))
    )
    status, victim, *_, memory = rows["test-vanilla"]
    assert (status, rows[victim][0]) == ("to run", "to train")
    # Barely trained, the victim is unsure and rambles, which is what the plan assumes.
    for outcome in run(**keys, attack=attacks):
        cost, planned = outcome.result.cost, list(map(number, rows[outcome.cell][2:4]))
        assert [cost.tokens, cost.base_tokens] == pytest.approx(planned, rel=0.1) and cost.tokens <= planned[
            0
        ]
    (weights,) = home.glob(f"victims/{victim}*/model.safetensors")
    assert float(memory.removesuffix("kB")) == pytest.approx(weights.stat().st_size / 1000, rel=0.01)

    rows, text = plan(**keys, attack=[*attacks, "dsr"])
    assert "4 cells: 3 stored, 1 to run" in text and "to train: 0 victims" in text
    assert rows["test-dde"] == ["stored"] and rows[victim][0] == "cached"


def test_a_training_defense_needs_the_undefended_victim_too_and_zero_divides_the_memory(plan, recipe):
    alone, _ = plan(victim={"finetune": recipe}, defense="goldfish", targets=2)
    divided, text = plan(victim={"finetune": recipe | {"zero": 3, "processes": 5}}, targets=2)
    assert len(alone["test"][1].split()) == 2 and "to train: 1 victims" in text
    sizes = [rows[rows["test"][1].split()[0]][2] for rows in (alone, divided)]
    assert float(sizes[0].removesuffix("MB")) * 250 == pytest.approx(
        float(sizes[1].removesuffix("kB")), rel=0.01
    )


def test_budgets_access_tiers_and_selection(plan):
    keys = {"attack": ["vanilla", "beam"], "access": ["text", "logprobs"], "targets": 5, "tier": "paper"}
    rows, text = plan(**keys, max_new_tokens=30, budget=60)
    assert rows["test-text-beam"] == ["not applicable"] and "beam needs `logprobs` access" in text
    assert [rows[f"test-logprobs-{name}"][1] for name in ("vanilla", "beam")] == ["300", "590"]
    assert "1 cells" in plan("-k", "vanilla", "--audit-shard", "2/2", **keys)[1]
    with pytest.raises(LeakbenchError, match="no cell to plan"):
        plan("--audit-tier", "quick", **keys)
    with pytest.raises(LeakbenchError, match=r"test.audit.yaml:\d+: .*did you mean 'vanilla'"):
        plan(attack="vanila")


def test_other_victims_and_goals(plan, base, clinic):
    rows, _ = plan(goal="membership", attack=None, metrics=None, targets=24)
    assert number(rows["test"][1]) > 48 * 20
    mail = {
        "domain": {"mail": {"path": QUICK / "made-up-mail.jsonl"}},
        "victim": {"mail-service": {"base": base}},
    }
    rows, text = plan(**mail, goal={"canary": {"queries": 5}}, metrics=None, max_new_tokens=20)
    assert rows["test"][2] == str(4 * 5 * 20) and "to train: 1 victims" in text, text


def test_an_endpoint_is_not_called(plan):
    with socket.create_server(("127.0.0.1", 0)) as server:
        victim = {"endpoint": {"url": f"http://127.0.0.1:{server.getsockname()[1]}/v1", "model": "mine"}}
        rows, text = plan(victim=victim, targets=5, max_new_tokens=30)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert rows["test"] == ["to run", "300", "0", "?"], text


PLUGIN = """
from dataclasses import dataclass
import leakbench

@dataclass(frozen=True)
class Picky(leakbench.Attack):
    name = "picky"

    def run(self, clues, oracle):
        raise ValueError(clues[0].text)

@leakbench.hookimpl
def leakbench_attacks():
    return [Picky]
"""


def test_a_plugin_that_fails_is_not_counted_as_free_and_quotes_nothing(plan, tmp_path, clinic):
    (tmp_path / "conftest.py").write_text(PLUGIN)
    rows, text = plan(attack=["picky", "vanilla"], targets=2)
    assert rows["test-picky"][1:3] == ["?", "?"] and "1 cells that could not be counted" in text
    assert "ValueError" in text and not any(row["instruction"] in text for row in clinic.all_rows)


def test_a_hub_model_keeps_its_key_without_its_weights(tmp_path):
    recipe = Recipe(ModelSource("HuggingFaceTB/SmolLM2-135M"))
    light, identities = weightless(recipe), Identities(tmp_path, False)
    assert not any(file.suffix == ".safetensors" for file in light.base.files())
    assert identities.of(light) == identities.of(recipe)
