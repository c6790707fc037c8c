import math
import weakref
from collections import Counter
from contextlib import nullcontext
from itertools import combinations
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from leakbench import Corpus, DataSource, LeakbenchError, Message, ModelSource, Record, Workspace
from leakbench.api import Example
from leakbench.fixes.folds import assign_folds
from leakbench.text import without_duplicates
from leakbench.training import Recipe, examples, fine_tuned
from leakbench.training.distillation import Prediction, distillation_losses, median_predictions
from leakbench.training.fine_tuning import Tuning
from leakbench.training.losses import response_logits, response_losses
from leakbench_plugins.defenses.cross_distill import CrossDistill
from leakbench_plugins.defenses.dedup import Dedup
from leakbench_plugins.defenses.dp_sgd import DpSgd
from leakbench_plugins.defenses.early_stopping import EarlyStopping
from leakbench_plugins.defenses.goldfish import Goldfish
from leakbench_plugins.defenses.stack import Stack
from leakbench_plugins.domains.tickets import Tickets


def said(question, answer, **keys):
    return Record((Message("user", question), Message("assistant", answer)), **keys)


def story(seed, length=30):
    return " ".join(f"w{n}" for n in Random(seed).choices(range(10_000), k=length))


def strangers(count):
    return [said("what now?", story(f"stranger {n}")) for n in range(count)]


@pytest.mark.parametrize(
    "together",
    [
        [said("hi", story(n), group="a") for n in range(3)],
        [said("hi", story(n), user="a") for n in range(3)],
        [said("hi", story(0), group="a", other_groups=("b",)), said("hi", story(1), group="b")],
        [said(f"{verb} the order of Maria Gonzalez", story(verb)) for verb in ("find", "stop", "send")],
        [said("Why?", "No.", group="a"), said("why", "no", group="b")],
        [
            said("a", story(0), group="a"),
            said("b", f"Well, {story(0)}", group="b"),
            said("c", "d", group="b"),
        ],
        [said("hi", f"{story(n)} at 12 Alder Road, Fernlea", group=str(n)) for n in range(3)],
    ],
    ids=["group", "user", "dropped duplicate", "name", "copy", "near-duplicate", "household"],
)
def test_what_belongs_together_shares_a_fold(together):
    # With a fold for each part, any records that were not joined would be split.
    folds = assign_folds([*together, *strangers(6)], 7, 0.6)
    assert Counter(folds)[folds[0]] == len(together) and len(set(folds[: len(together)])) == 1


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12), st.integers(0, 30)), max_size=10))
def test_no_pair_that_dedup_calls_alike_is_split_and_folds_are_even(edits):
    edited = [
        said(f"q{n}", " ".join([*story(seed).split()[cut:], story(f"new {n}", added // 4)]), group=str(n))
        for n, (seed, cut, added) in enumerate(edits)
    ]
    records = [*edited, *(record._replace(group=record.text) for record in strangers(101))]
    folds = assign_folds(records, 5, 0.6)
    for a, b in combinations(range(len(edited)), 2):
        assert folds[a] == folds[b] or len(without_duplicates([records[a], records[b]], 0.6)) == 2
    assert max(Counter(folds).values()) - min(Counter(folds).values()) <= 1


def test_a_form_reaches_every_teacher_and_a_letter_in_a_few_copies_does_not():
    forms = [said("hi", f"{story(0)} {story(n + 1, 8)}", group=str(n)) for n in range(9)]
    same = said("hi", f"{story(0)} {story(1, 8)} again", group="another")
    folds = assign_folds([*forms, same], 9, 0.6)
    assert len(set(folds)) == 9 and folds[0] == folds[-1]
    assert len(set(assign_folds([*forms, *strangers(100)], 4, 0.6)[:9])) == 1


def test_tickets_are_split_evenly_by_customer_though_a_shops_address_is_in_all():
    records = [
        said(r.messages[0].content, f"{r.messages[1].content} Write to help@shop.example.org", group=r.group)
        for r in Tickets(customers=30).load().members
    ]
    folds = assign_folds(records, 5, 0.6)
    assert set(Counter(folds).values()) == {36}
    assert len({(record.group, fold) for record, fold in zip(records, folds, strict=True)}) == 30


def test_folds_that_would_leave_a_teacher_little_are_refused():
    with pytest.raises(LeakbenchError, match="8 of the 12 records must share a fold"):
        assign_folds([*(said("hi", story(n), group="a") for n in range(8)), *strangers(4)], 4, 0.6)
    with pytest.raises(LeakbenchError, match="4 folds need as many separate subjects"):
        assign_folds(strangers(3), 4, 0.6)


def test_the_loss_is_the_cross_entropy_with_the_teacher_whatever_the_true_token(base):
    model = AutoModelForCausalLM.from_pretrained(base)
    first, second = Example((0, 7), (9,)), Example((0, 7), (500,))
    target = Prediction(torch.tensor([[3, 4]]), torch.tensor([[0.5, 0.25, 0.25]]))
    losses = distillation_losses({first: target, second: target}, model, [first, second])
    a, b = response_logits(model, [first]).softmax(1)[0, 3:5]
    expected = -(0.5 * a.log() + 0.25 * b.log() + 0.25 * (1 - a - b).log())
    assert losses.tolist() == pytest.approx([expected.item()] * 2)
    with pytest.raises(LeakbenchError, match="no targets"):
        distillation_losses({first: target}, model, [second])


SECRET, DIGITS = 77, range(70, 80)


def writing(base, logits):
    """A model that gives these logits everywhere, and rules out all other tokens."""
    model, row = AutoModelForCausalLM.from_pretrained(base), torch.full((900,), -torch.inf)
    row[list(logits)] = torch.tensor(list(logits.values()), dtype=row.dtype)
    model.lm_head.register_forward_hook(lambda _, __, out: 0 * out + row)
    return model


@pytest.mark.parametrize("folds", [4, 5])
@pytest.mark.parametrize(("holders", "chance"), [({0}, 0.1), ({2}, 0.1), ({0, 1, 2, 3, 4}, 1)])
def test_a_teacher_that_is_sure_of_a_digit_does_not_sway_unsure_ones(base, folds, holders, chance):
    def teacher_on(fold):
        return nullcontext(writing(base, dict.fromkeys(DIGITS, 0.0) | {SECRET: 20.0 * (fold in holders)}))

    fold_of = {Example((0, 7 + fold), (9,)): fold for fold in range(folds)}
    predictions = median_predictions(fold_of, teacher_on, 32)
    assert predictions.keys() == fold_of.keys()
    for tokens, chances in predictions.values():
        assert chances[:, :-1][tokens == SECRET].sum().item() == pytest.approx(chance, abs=0.001)
    student = writing(base, dict.fromkeys(DIGITS, 0.0))
    loss = distillation_losses(predictions, student, list(fold_of)).mean()
    loss.backward()
    assert (
        loss.item() == pytest.approx(math.log(10), abs=0.01) and student.lm_head.weight.grad.isfinite().all()
    )


def test_a_token_that_only_some_teachers_list_is_taught_like_one_that_none_does(base):
    def teacher_on(fold):
        return nullcontext(writing(base, dict.fromkeys(range(900), 0.0) | {70: 7.0, 100 + fold // 2: 8.0}))

    fold_of = {Example((0, 7 + fold), (9,)): fold for fold in range(4)}
    predictions = median_predictions(fold_of, teacher_on, 2)
    student, logits = writing(base, {}), torch.zeros(900, requires_grad=True)
    student.lm_head.register_forward_hook(lambda _, __, out: logits.expand_as(out))
    distillation_losses(predictions, student, list(fold_of)).sum().backward()
    assert logits.grad[70] < 0 < logits.grad[500] and set(logits.grad[100:104].tolist()) == {
        logits.grad[500].item()
    }


def test_the_embeddings_do_not_show_which_tokens_the_student_read(base):
    model, example = (
        AutoModelForCausalLM.from_pretrained(base, tie_word_embeddings=False),
        Example((0, 7), (9,)),
    )
    target = Prediction(torch.tensor([[3, 4]]), torch.tensor([[0.5, 0.25, 0.25]]))
    distillation_losses({example: target}, model, [example]).sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == ["model.embed_tokens.weight"]


@pytest.fixture
def members(clinic):
    return Corpus.read(DataSource("members", clinic.members)).members


@pytest.fixture
def tune(recipe, base, members, tmp_path):
    def go(*defenses, records=members[:9], home="home", **changes):
        settings = Recipe(**recipe | {"base": ModelSource("base", base), "epochs": 2} | changes)
        return fine_tuned(settings, records, [], Stack(defenses), 0, Workspace.open(tmp_path / home)).path

    return go


@pytest.mark.parametrize("teachers", ["full", "lora"])
def test_each_record_is_taught_by_the_teachers_that_never_saw_its_subject(
    tune, members, monkeypatch, teachers
):
    made, tune_another = [], Tuning._another

    def watched(self, seen, **changes):
        assert not any(teacher() for teacher, _, _ in made)
        teacher = tune_another(self, seen, **changes)
        assert hasattr(teacher, "peft_config") == (teachers == "lora")
        made.append((weakref.ref(teacher), seen, []))
        return teacher

    def reading(model, batch):
        for teacher, _, read in made:
            read.extend(batch if teacher() is model else [])
        return response_logits(model, batch)

    monkeypatch.setattr(Tuning, "_another", watched)
    monkeypatch.setattr("leakbench.training.distillation.response_logits", reading)
    tune(CrossDistill(teachers=teachers), records=[r._replace(group=str(r.line % 4)) for r in members[:8]])
    everyone = {example for _, seen, _ in made for example in seen}
    assert len(made) == 4 and len(everyone) == 8
    for _, seen, read in made:
        unseen = everyone.difference(seen)
        assert len(unseen) == len(read) == 6 and len({example.owner % 4 for example in unseen}) == 3
        assert set(read) == unseen


def test_the_student_learns_but_knows_its_answers_less_well_than_plain_tuning(tune, members, recipe, base):
    codec = Recipe(**recipe | {"base": ModelSource("base", base)}).codec()

    def loss(folder):
        batch = [examples(record, codec)[0] for record in members[:6]]
        return response_losses(AutoModelForCausalLM.from_pretrained(folder), batch).mean().item()

    stacks = [], [CrossDistill()]
    plain, student = (loss(tune(*stack, records=members, epochs=40)) for stack in stacks)
    assert plain < 1 and 2 < student < loss(base) - 1


def test_it_stacks_with_defenses_that_leave_its_targets_alone(tune):
    alone = tune(CrossDistill())
    stacked = tune(Dedup(), CrossDistill(), Goldfish(), EarlyStopping(epochs=2))
    assert (alone / "model.safetensors").read_bytes() != (stacked / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("defenses", "changes", "reason"),
    [
        ((Goldfish(), CrossDistill()), {}, "put it before"),
        ((CrossDistill(), CrossDistill()), {}, "put it before"),
        ((CrossDistill(), DpSgd()), {}, "not private"),
        ((DpSgd(), CrossDistill()), {}, "not private"),
        ((CrossDistill(),), {"zero": 3}, "without `zero: 3`"),
    ],
)
def test_what_cannot_work_is_refused_before_any_teacher_is_tuned(
    tune, monkeypatch, defenses, changes, reason
):
    monkeypatch.setattr(Tuning, "_another", lambda *_, **__: pytest.fail("a teacher was tuned"))
    with pytest.raises(LeakbenchError, match=reason):
        tune(*defenses, **changes)


def test_a_scenario_names_it_and_other_folds_make_another_victim(run, recipe, tune, members):
    victim = {"finetune": recipe | {"epochs": 1}}
    defense = {"cross-distill": {"folds": 5, "teachers": "lora"}}
    (outcome,) = run(victim=victim, defense=defense, metrics=["exact"], utility_records=0, targets=2)
    assert outcome.result.facts["folds"] == 5
    splits = (
        [r._replace(group=group) for r, group in zip(members, each, strict=False)]
        for each in ("aabbccdd", "abcdabcd")
    )
    assert len({tune(CrossDistill(), records=records, epochs=1) for records in splits}) == 2
