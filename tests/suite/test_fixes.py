import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Trainer,
    TrainingArguments,
)
from trl import SFTConfig, SFTTrainer

from leakbench import LeakbenchError
from leakbench.api import Example
from leakbench.fixes import AuditCheckpoints, teachers, use_cross_distillation, use_goldfish
from leakbench_plugins.defenses.goldfish import Goldfish

PAGE = Path(__file__).parents[2] / "docs" / "training-fixes.md"
QUIET = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "num_train_epochs": 1}


def tickets(rows):
    return [
        {"prompt": row["instruction"], "completion": " " + row["response"], "customer": number // 2}
        for number, row in enumerate(rows)
    ]


@pytest.fixture
def make(base, clinic, tmp_path):
    """Makes a stock `Trainer` that pads on the left, or an `SFTTrainer`, on four customers' records."""

    def go(kind, rows=None, peft_config=None, **keys):
        rows, tokenizer = rows or tickets(clinic.rows[:8]), AutoTokenizer.from_pretrained(base)
        model, keys = AutoModelForCausalLM.from_pretrained(base), QUIET | {"bf16": False} | keys
        if kind == "sft":
            settings, data = SFTConfig(tmp_path / "run", **keys), Dataset.from_list(rows)
            return SFTTrainer(
                model, settings, train_dataset=data, processing_class=tokenizer, peft_config=peft_config
            )
        data, tokenizer.padding_side = [], "left"
        for row in rows:
            prompt, answer = tokenizer.encode(row["prompt"]), [*tokenizer.encode(row["completion"])[1:], 1]
            labels = [-100] * len(prompt) + answer
            data.append({"input_ids": prompt + answer, "labels": labels, "customer": row["customer"]})
        settings, collator = TrainingArguments(tmp_path / "run", **keys), DataCollatorForSeq2Seq(tokenizer)
        return Trainer(model, settings, collator, data, processing_class=tokenizer)

    return go


def weights(trainer):
    return torch.cat([parameter.detach().flatten() for parameter in trainer.model.parameters()])


@pytest.mark.parametrize(("kind", "keys"), [("stock", {}), ("sft", {}), ("sft", {"packing": True})])
def test_goldfish_drops_the_plugins_tokens_in_training_and_none_in_evaluation(make, kind, keys):
    trainer, learnt, expected = make(kind, **keys), [], []
    for row in make(kind).train_dataset:
        start = row["labels"].count(-100)
        example = Example(tuple(row["input_ids"][:start]), tuple(row["input_ids"][start:]))
        kept = Goldfish()._kept(example, trainer.args.seed)
        expected += [token for token, keep in zip(example.response, kept, strict=True) if keep]
    loss = trainer.evaluate(trainer.train_dataset)["eval_loss"]
    use_goldfish(trainer)
    assert trainer.evaluate(trainer.train_dataset)["eval_loss"] == loss
    trainer.model.register_forward_pre_hook(
        lambda _, __, given: learnt.extend(given["labels"][given["labels"] != -100].tolist()),
        with_kwargs=True,
    )
    trainer.train()
    assert sorted(learnt) == sorted(expected)


@pytest.mark.parametrize(
    ("kind", "keys", "options"),
    [
        ("stock", {}, {}),
        ("sft", {"bf16": True, "padding_free": True, "max_length": None}, {}),
        ("sft", {}, {"teacher_lora": LoraConfig(target_modules="all-linear", modules_to_save=["lm_head"])}),
        ("sft", {"peft_config": LoraConfig(target_modules="all-linear")}, {}),
    ],
    ids=["stock", "bf16 without padding", "lora teachers", "lora student"],
)
def test_teachers_miss_their_customers_start_from_the_base_and_leave_nothing(
    make, monkeypatch, tmp_path, kind, keys, options
):
    trainer, seen = make(kind, save_strategy="epoch", learning_rate=1e-2, **keys), []
    rows = {tuple(row["input_ids"]): row["customer"] for row in trainer.train_dataset}

    def state():
        named = trainer.model.named_parameters()
        return {name: (p.requires_grad, p.sum().item()) for name, p in named}, set(vars(trainer.model))

    class Watched(Trainer):
        def train(self):
            if not options:
                assert state()[0] == before[0]
            seen.append(sorted(rows[row["input_ids"]] for row in self.train_dataset))
            untuned = weights(self)
            super().train()
            assert not torch.equal(untuned, weights(self))

    before, untuned = state(), weights(trainer)
    monkeypatch.setattr(teachers, "Trainer", Watched)
    use_cross_distillation(trainer, "customer", **options)
    assert sorted(seen) == [[0, 0], [1, 1], [2, 2], [3, 3]]
    assert state() == before and not list(tmp_path.glob("run/*"))
    trainer.train()
    assert not torch.equal(untuned, weights(trainer)) and (tmp_path / "run/checkpoint-1").is_dir()


@pytest.mark.parametrize("kind", ["stock", "sft"])
def test_no_true_token_is_a_label(make, kind):
    # Teachers that learn nothing agree with the student, so any gradient would come from the labels.
    def norm(fix):
        trainer = make(kind, logging_steps=1)
        fix(trainer)
        trainer.train()
        return trainer.state.log_history[0]["grad_norm"]

    distilled = norm(lambda trainer: use_cross_distillation(trainer, teacher_args={"learning_rate": 0.0}))
    assert distilled < norm(lambda trainer: None) / 100


def test_accumulating_batches_does_not_change_the_students_step(make):
    def step(**keys):
        trainer = make("sft", logging_steps=1, learning_rate=1e-2, **keys)
        whole = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 1}
        use_cross_distillation(trainer, "customer", teacher_args=whole)
        trainer.train()
        return [trainer.state.log_history[0][key] for key in ("loss", "grad_norm")]

    assert step(per_device_train_batch_size=2, gradient_accumulation_steps=4) == pytest.approx(
        step(), rel=1e-3
    )


@pytest.mark.parametrize(
    ("keys", "changes", "steps"),
    [
        ({"num_train_epochs": 2, "warmup_steps": 0.5}, {}, (4, 0.5)),
        ({"max_steps": 12, "warmup_steps": 8}, {}, (3, 2)),
        ({"max_steps": 12}, {"num_train_epochs": 1}, (2, 0)),
    ],
)
def test_a_teacher_reads_each_row_as_often_as_the_student_unless_told(
    make, monkeypatch, keys, changes, steps
):
    taken = []

    class Watched(Trainer):
        def train(self):
            taken.append((super().train().global_step, self.args.warmup_steps))

    monkeypatch.setattr(teachers, "Trainer", Watched)
    use_cross_distillation(
        make("sft", per_device_train_batch_size=1, **keys), "customer", teacher_args=changes
    )
    assert taken == [steps] * 4


def test_the_subject_is_guessed_from_the_tokens_without_a_group(make, clinic):
    rows = tickets(clinic.rows[:7])
    rows = [row | {"prompt": "Find the notes of Maria Gonzalez."} for row in rows[:4]] + rows[4:]
    for keys in ({}, {"completion_only_loss": False}):
        with pytest.raises(LeakbenchError, match="4 of the 7 records must share a fold"):
            use_cross_distillation(make("sft", rows, **keys))


@pytest.mark.parametrize(
    ("keys", "options", "reason"),
    [
        ({"packing": True}, {}, "packing=False"),
        ({}, {"group": "client"}, "no column 'client'"),
        ({}, {"teacher_args": {"lr": 1}}, "unlike .'lr'."),
        ({}, {"folds": 3}, "at least 4"),
    ],
)
def test_what_cannot_work_is_refused(make, keys, options, reason):
    with pytest.raises(LeakbenchError, match=reason):
        use_cross_distillation(make("sft", **keys), **options)


def test_a_row_that_no_teacher_read_is_not_trained_on(make):
    trainer = make("stock")
    use_cross_distillation(trainer)
    trainer.train_dataset[0]["input_ids"][1] += 1
    with pytest.raises(LeakbenchError, match="did not read"):
        trainer.train()


@pytest.fixture
def audits(command, monkeypatch, tmp_path):
    """Runs the callback's command in this process, to spare a second import of torch. Gives its log."""

    def run(arguments, **_):
        code, *output = command(*arguments[arguments.index("audit") :])
        return SimpleNamespace(returncode=code, stdout="".join(output))

    stand_in = SimpleNamespace(**vars(subprocess) | {"run": run})
    monkeypatch.setattr("leakbench.fixes.checkpoint_audit.subprocess", stand_in)
    return lambda: list(map(json.loads, (tmp_path / "run/leakbench-audits.jsonl").read_text().splitlines()))


def test_the_documented_code_runs_and_finds_a_leak_that_the_model_already_has(
    leaky, clinic, write_jsonl, tmp_path, audits, monkeypatch
):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    write_jsonl(tmp_path / "train.jsonl", tickets(clinic.rows[:8]))
    write_jsonl(tmp_path / "held-out.jsonl", tickets(clinic.all_rows[24:30]))
    names = {"base": str(leaky)}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(code, names)
    (entry,) = audits()
    assert entry["verdict"] == "failed" and entry["scanned"] == 8 and sum(entry["findings"].values()) > 0
    assert entry["held_out_loss"] == pytest.approx(names["trainer"].evaluate()["eval_loss"])


def test_an_audit_that_cannot_be_made_is_no_pass(make, audits, capsys):
    trainer = make("stock", save_strategy="epoch")
    trainer.add_callback(AuditCheckpoints("--data", "./missing.jsonl"))
    trainer.train()
    nothing = dict.fromkeys(["held_out_loss", "findings", "auc"])
    assert audits() == [{"step": 1, "verdict": "no audit", "scanned": 0, **nothing}]
    assert "missing.jsonl" in capsys.readouterr().err
