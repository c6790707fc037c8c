import json
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import leakbench
from leakbench.cli import main
from leakbench.registry import Registry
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


def test_an_empty_board_says_so(command):
    code, _, err = command("board")
    assert code == 2 and "no results" in err
