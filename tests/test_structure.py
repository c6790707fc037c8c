"""Rules for the core's shape that import-linter cannot state, and promises to authors of plugins."""

import ast
import re
from dataclasses import FrozenInstanceError, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import leakbench
from leakbench import Clue, Goal, GoalMetric, Metric, Noted, Prompt, Row, Target
from leakbench.api.registry import Registry

ROOT = Path(__file__).parent.parent
CORE = ROOT / "suite/leakbench"


def test_there_are_few_public_names_and_the_guide_has_each():
    guide = (ROOT / "docs/plugins.md").read_text()
    assert len(leakbench.__all__) <= 55
    assert [name for name in leakbench.__all__ if f"`{name}`" not in guide] == []
    assert all(getattr(leakbench, name) for name in leakbench.__all__)


@pytest.mark.parametrize(
    "path",
    [
        "leakbench.contract.CHECKS",
        "leakbench.control.without_members",
        "leakbench.data.read_file",
        "leakbench_plugins.defenses.block_ngrams.BlockNgrams",
        "leakbench_plugins.defenses.copy_filter.CopyFilter",
        "leakbench_plugins.defenses.logit_boost.LogitBoost",
        "leakbench_plugins.defenses.round_logprobs.RoundLogprobs",
    ],
)
def test_a_documented_import_path_works(path):
    module, _, name = path.rpartition(".")
    assert getattr(import_module(module), name)


def test_the_processor_that_vllm_servers_name_stays_where_it_is():
    assert find_spec("leakbench_plugins.vllm_engine.processor")  # Importing it would need vLLM.


def test_the_core_names_no_plugin():
    # These are also plain words that the core uses for other things.
    plain_words = {"loss", "quality", "code", "on", "off", "full", "auto", "token", "utility", "files"}
    plain_words |= {"local", "benchmark", "membership", "auc"}
    names = {name for classes in Registry().classes.values() for name in classes} - plain_words
    found = [
        (file.name, node.value)
        for file in CORE.rglob("*.py")
        if file != CORE / "cli/audit_scenario.py"
        and file != CORE / "__init__.py"  # These write or list such names.
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and node.value in names
    ]
    assert found == []


def test_the_architecture_page_places_every_part_of_the_core():
    page = (ROOT / "docs/architecture.md").read_text()
    placed = set(re.findall(r"`(\w+)(?:/|\.py)`", page))
    parts = {path.stem for path in CORE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert parts - placed == {"__init__"}
    assert len(list(CORE.glob("*.py"))) <= 8


@dataclass(frozen=True)
class Echo(Goal):
    name = "echo"
    metrics = (GoalMetric("answered", "The attack gave an answer.", "hit"),)

    def targets(self, trial):
        records = enumerate(trial.sample.members)
        clues = [(Clue(n, "I-R", "", Prompt.before(record.last_pair)), record) for n, record in records]
        return [Target(clue, "", record, True) for clue, record in clues], 4

    def rows(self, attempts, trial):
        with pytest.raises(FrozenInstanceError):
            trial.limit = 1
        rows = [Row(target.record, True, {"answered": bool(guesses)}) for target, guesses in attempts]
        return Noted(rows, [f"guesses had {trial.limit} tokens"])


def test_a_goal_declares_its_metric_and_returns_its_notes(run):
    (outcome,) = run([Echo], goal="echo", metrics=None, expect=[{"metric": "answered", "above": 0.5}])
    assert outcome.status == "passed" and list(outcome.result.scores) == ["answered"]
    assert "guesses had 4 tokens" in outcome.result.notes


@dataclass(frozen=True)
class Length(Metric):
    name = "length"

    def score(self, attempts, trial):
        return [min(len(guesses[0].text) / 1000, 1) for _, guesses in attempts]


def test_a_metric_that_names_no_goal_is_for_the_default_one(run):
    assert run([Length], metrics=["length"], targets=4)[0].result.scores["length"].members.value > 0
    with pytest.raises(leakbench.LeakbenchError, match="length does not apply to `goal: membership`"):
        run([Length], metrics=["length"], goal="membership")
