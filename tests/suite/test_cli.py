import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from leakbench.api.registry import Registry, load_module
from leakbench.scenario.cells import read_scenario


def test_data_shows_each_assistant_turn_and_counts_what_was_left_out(command, write_jsonl):
    rows = [{"query": "c", "response": 3, "history": [["a", "b"]]}] * 2
    code, out, err = command("data", write_jsonl(Path("rows.jsonl"), rows))
    pairs = [(row["instruction"], row["response"]) for row in map(json.loads, out.splitlines())]
    assert (code, pairs) == (0, [("a", "b"), ("c", "3")]) and "left out 1 duplicate" in err


def test_data_reports_a_broken_row_by_line(command):
    Path("rows.jsonl").write_text('{"question": "a", "answer": "b"}\n{"question": ')
    code, out, err = command("data", "rows.jsonl")
    assert (code, out) == (2, "") and "rows.jsonl:2" in err


def test_plugins_lists_parameters_with_their_defaults(command):
    code, out, _ = command("plugins")
    assert code == 0 and all(
        words in out for words in ("dde", "tau: 0.8", "logit-boost or on", "base: (required)")
    )


def test_init_copies_scenarios_that_collect_and_keeps_what_is_there(command):
    assert command("init")[0] == 0
    quick = Path("scenarios/quick/clinic.audit.yaml")
    assert read_scenario(quick, Registry(), "quick").cells
    quick.write_text("# mine")
    assert command("init")[0] == 0 and quick.read_text() == "# mine"


def test_init_points_editors_to_a_schema_that_it_keeps_current(command):
    guide = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    Path("conftest.py").write_text(re.search(r"```python\n(.*?)```", guide, re.S)[1])
    quick, valid = Path("scenarios/quick/clinic.audit.yaml"), []
    for options in ((), ("--conftest", "conftest.py")):
        assert command("init", *options)[0] == 0
        schema = quick.parent / re.match(r"# yaml-language-server: \$schema=(.*)", quick.read_text())[1]
        validator, keys = Draft7Validator(json.loads(schema.read_text())), yaml.safe_load(quick.read_text())
        valid += [validator.is_valid(keys), validator.is_valid(keys | {"attack": {"likeliest": 2}})]
    assert valid == [True, False, True, True]
    unasked, asked = command("plugins")[1], command("plugins", "--conftest", "conftest.py")[1]
    assert "  likeliest " not in unasked and "--conftest FILE" in unasked and "  likeliest " in asked


def test_a_new_plugin_installs_passes_its_tests_and_reaches_the_board(command, base, monkeypatch):
    assert command("new-plugin", "my-attack")[0] == 0
    code = Path("my-attack/leakbench_attack_my_attack/__init__.py").read_text()
    assert len(list(filter(None, code.splitlines()))) < 20
    scenario = Path("my-attack/scenarios/my-attack.audit.yaml")
    small = scenario.read_text().replace("HuggingFaceTB/SmolLM2-135M", str(base))
    scenario.write_text(small.replace("4e-4", "8e-3").replace("epochs: 7", "epochs: 40"))
    install = "pip install --quiet --no-deps --no-index --no-build-isolation --target site ./my-attack"
    subprocess.run([sys.executable, "-m", *install.split()], check=True)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd="my-attack", capture_output=True, text=True)
    assert ran.returncode == 0 and "7 passed" in ran.stdout, ran.stdout
    assert "my-attack" in command("board")[1]


@pytest.mark.parametrize("name", ["class", "json", "Attack", "None", "plugins", "built-in", "A_b-2"])
def test_an_awkward_name_gives_an_attack_of_that_name(command, name):
    assert command("new-plugin", name)[0] == 0
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())["project"]
    ((entry, package),) = project["entry-points"]["leakbench"].items()
    assert entry != "built-in" and package not in sys.modules
    registry = Registry([load_module(Path(name, package, "__init__.py"))])
    cells = read_scenario(Path(name, "scenarios", f"{name}.audit.yaml"), registry).cells
    assert [cell.settings.attack.name for cell in cells] == ["vanilla", name]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *(
            (name, "start with a letter")
            for name in ("", "2fast", "../up", "a b", "a\n", "ä", "a-", "a" * 41)
        ),
        *((name, "YAML takes it") for name in ("null", "Off", "tRue")),
        ("DDE", "'dde' is installed"),
        ("mine", "exists already"),
    ],
)
def test_a_name_that_cannot_work_is_refused_and_nothing_is_written(command, name, cause):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("mine")
    code, _, err = command("new-plugin", name)
    assert code == 2 and cause in err
    assert [path.name for path in Path().rglob("*")] == ["mine", "README.md"]


def test_verify_has_an_exit_code_for_each_verdict(command, run, home):
    assert command("verify", ".")[0] == 2
    run(targets=4)
    code, out, _ = command("verify", home / "results", "--seed", 7)
    assert code == 0 and out.endswith("VERIFIED: 1 files checked; 1 rerun with --seed 7\n")
    (home / "results/other.json").write_text("{}")
    code, out, _ = command("verify", home / "results", "--rerun", 0)
    assert code == 1 and "NOT VERIFIED: 1 of 2" in out


def test_an_empty_board_says_so(command):
    code, _, err = command("board")
    assert code == 2 and "no results" in err
