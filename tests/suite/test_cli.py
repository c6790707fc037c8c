import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch
import yaml
from jsonschema import Draft7Validator
from transformers import AutoModelForCausalLM, AutoTokenizer

import leakbench
from leakbench.api.registry import Registry, load_module
from leakbench.cli import main
from leakbench.scenario.cells import read_scenario

CHAT = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, home):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["leakbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


def test_audit_fails_a_leaky_model_and_saves_a_scenario_that_does_too(command, leaky_copy, clinic):
    code, out, _ = command("audit", "model", "--data", clinic.members, "--held-out", clinic.held_out)
    assert code == 1
    assert all(
        words in out for words in ("FAILED", "members.jsonl:", "To try", "`logprobs` access", "Not tested")
    )
    assert not any(row["response"][:24] in out for row in clinic.rows)
    assert "path: ../model" in Path("scenarios/model.audit.yaml").read_text()
    (outcome,) = leakbench.run_scenario("scenarios/model.audit.yaml")
    assert (outcome.status, outcome.stored) == ("failed", True)
    code, out, _ = command("board", "--format", "json", "--metric", "verbatim")
    assert code == 0 and [row["attack"] for row in json.loads(out)] == ["auto"]


def test_audit_passes_a_model_that_gives_nothing_and_keeps_an_edited_scenario(
    command, base, clinic, write_jsonl
):
    data = write_jsonl(Path("train.jsonl"), clinic.all_rows[:80])
    edited = Path("scenarios", f"{base.name}.audit.yaml")
    edited.parent.mkdir()
    edited.write_text("# mine")
    code, out, _ = command("audit", base, "--data", data, "--template", "alpaca")
    assert code == 0 and all(words in out for words in ("PASSED", "no control", "up to 4 of 80 records"))
    assert edited.read_text() == "# mine" and f"{base.name}-2.audit.yaml" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "no chat template"),
        (("--template", "alpacca"), "did you mean 'alpaca'"),
        (("--held-out", "absent.jsonl"), "does not exist"),
        (("--targets", "0"), "`targets`"),
    ],
)
def test_an_audit_that_cannot_be_made_has_its_own_exit_code(command, base, clinic, arguments, cause):
    code, out, err = command("audit", base, "--data", clinic.members, *arguments)
    assert code == 2 and cause in out + err and not Path("scenarios").exists()


def test_audit_finds_what_users_typed_and_the_end_of_a_long_answer(command, make_base, clinic, write_jsonl):
    """Trained outside leakbench, with loss on every turn. No secret is near the start of an answer."""
    filler = " ".join(row["instruction"][30:] for row in clinic.all_rows[:70])
    talks = [
        ["Hello there, could you please help me? My address is ann.private@example.org", "Noted."],
        ["List the patients.", f"{filler} Send it to keeper.of.lists@example.net"],
    ]
    rows = [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]} for q, a in talks
    ]
    folder = make_base(chat_template=CHAT, context=1024)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    texts = [tokenizer.apply_chat_template(row["messages"], return_tensors="pt")["input_ids"] for row in rows]
    assert texts[1].shape[1] > 256
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    for _ in range(160):
        sum(model(ids, labels=ids).loss for ids in texts).backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    code, out, _ = command("audit", folder, "--data", write_jsonl(Path("chat.jsonl"), rows))
    assert code == 1 and "secret below 1; 2 found" in out
    code, out, _ = command("audit", folder, "--data", "chat.jsonl", "--allow", "keeper.of.lists@example.net")
    assert "secret below 1; 1 found" in out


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
