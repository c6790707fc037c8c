"""Follows docs/guide.md, command by command. With GUIDE_AS_WRITTEN=1 it trains the guide's own model."""

import json
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

from leakbench_plugins.domains.tickets import Tickets

GUIDE = Path(__file__).parent.parent / "docs" / "guide.md"


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def for_a_tiny_model(text, base):
    changes = {
        "distilbert/distilgpt2": str(base),
        "num_train_epochs=6, learning_rate=6e-4": "num_train_epochs=18, learning_rate=8e-3",
    }
    for written, used in changes.items():
        assert written in text
        text = text.replace(written, used)
    return text


def test_the_guide_goes_from_a_leak_to_a_pass_and_its_page(make_base, command, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    text = GUIDE.read_text()
    if not os.environ.get("GUIDE_AS_WRITTEN"):
        text = for_a_tiny_model(text, make_base(texts=[str(row) for row in Tickets(seed=1).rows()]))
    for code in blocks(text, "python"):
        Path(code.split()[1]).write_text(code)
    steps = []
    for program, *arguments in map(shlex.split, "".join(blocks(text, "sh")).splitlines()):
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
            code, out = 0, capsys.readouterr().out
        else:
            code, out, _ = command(*arguments)
        steps.append((arguments, code, out))
        Path("transcript.txt").write_text("\n".join(f"$ {shlex.join(a)}\n{said}" for a, _, said in steps))

    *_, failed, cleaning, _, passed, before, after = steps
    assert [code for _, code, _ in steps] == [0, 0, 0, 1, 0, 0, 0, 0, 0]
    advice = [
        sorted(shlex.split(line)[1:]) for line in failed[2].splitlines() if line.startswith("  leakbench ")
    ]
    assert sorted(cleaning[0]) in advice and sorted(passed[0][:-2]) in advice
    assert "cross-distillation" in failed[2]
    audit = json.loads(Path("retrained-audit.json").read_text())
    assert audit["findings"] == [] and audit["weights_tested"] and audit["auc"] is not None
    page = Path("report.html").read_text()
    assert "PASSED" in page and "better" in page and audit["digests"]["model"] in page
    assert int(before[2].split()[0]) >= 5 and after[2].startswith("0 of ")
