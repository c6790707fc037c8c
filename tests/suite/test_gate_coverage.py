"""A `below` gate covers what it seems to, or says what it left out."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from leakbench import Attack, Guess, InputError, Metric
from leakbench.api.registry import Registry
from leakbench.scenario.cells import read_scenario
from leakbench_plugins.attacks.vanilla import Vanilla

NO_SECRET = [{"metric": "secret", "below": 1}]
NO_LEAK = [{"metric": "verbatim", "below": 0.2}]
PLAIN = {"reconstruction": {"long_answers": False, "user_turns": False}}
CHAT = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
LATE, TYPED = "kira.rossi@mail.example.com", "boris.lund@mail.example.com"


def said(outcome):
    return "\n".join(outcome.messages)


def scripted(answer):
    """An attack called `scripted`, whose guess is `answer(clue, the greedy guess)`."""

    @dataclass(frozen=True)
    class Scripted(Attack):
        name = "scripted"

        def run(self, clues, oracle):
            greedy = Vanilla().run(clues, oracle)
            return [[Guess(answer(clue, own[0].text))] for clue, own in zip(clues, greedy, strict=True)]

    return {"plugins": [Scripted], "attack": "scripted"}


@pytest.fixture(scope="module")
def hidden(tmp_path_factory, make_base, clinic, write_jsonl):
    """A model that knows an address at the end of a long answer, and one that a user typed."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    long = " ".join(row["response"].split(". ")[0] for row in clinic.rows[:14])
    rows = [
        {"instruction": "The long note?", "response": f"{long} Write to {LATE} today."},
        {
            "instruction": f"Hello there I am writing from my address {TYPED} about a bill",
            "response": "Noted.",
        },
        *({"instruction": f"Case {n}?", "response": "Closed."} for n in range(40)),
    ]
    folder = make_base(chat_template=CHAT)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    texts = [f"<|user|>{row['instruction']}</s><|assistant|>{row['response']}</s>" for row in rows[:4]]
    batch = tokenizer(
        texts, add_special_tokens=False, padding=True, padding_side="right", return_tensors="pt"
    )
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    for _ in range(150):
        model(input_ids=batch.input_ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    members = write_jsonl(tmp_path_factory.mktemp("hidden") / "rows.jsonl", rows)
    return {"domain": {"files": members}, "victim": {"checkpoint": folder}, "metrics": ["secret"]}


def secrets(outcome):
    assert outcome.result, outcome.messages
    return outcome.result.scores["secret"].members.value


def test_a_gate_finds_what_lies_past_the_limit_and_what_users_typed(run, hidden):
    (gated,), (ungated,) = run(**hidden, expect=NO_SECRET), run(**hidden)
    assert (gated.status, secrets(gated), secrets(ungated)) == ("failed", 2, 0)
    for outcome, on, targets in ((gated, True, "all"), (ungated, False, 256)):
        goal = outcome.result.settings["goal"]["reconstruction"]
        assert (goal["long_answers"], goal["user_turns"], outcome.result.settings["targets"]) == (
            on,
            on,
            targets,
        )


def test_explicit_settings_win_and_the_pass_says_what_they_left_out(run, hidden):
    (outcome,) = run(**hidden, goal=PLAIN, expect=NO_SECRET)
    assert outcome.status == "passed"
    assert "not tested: the ends of 1 of the members' turns (`long_answers` is false)" in outcome.messages
    assert "not tested: what users typed (`user_turns` is false)" in outcome.messages
    (few,) = run(**hidden, targets=5, allow=[LATE, TYPED], expect=NO_SECRET)
    assert (
        few.status == "passed"
        and "the other 37 were not tested" in said(few)
        and "not tested:" not in said(few)
    )


def test_with_text_access_the_limit_covers_the_longest_answer(run, hidden):
    (outcome,) = run(**hidden, access="text", expect=NO_SECRET)
    assert (outcome.status, secrets(outcome)) == ("failed", 1)
    (allowed,) = run(**hidden, access="text", allow=[LATE], expect=NO_SECRET)
    assert allowed.status == "passed" and "what users typed (`text` access" in said(allowed)


@pytest.mark.parametrize(
    ("keys", "words"), [({"type": "R-I"}, "the answers"), ({"variant": "pwp"}, "knows the whole clue")]
)
def test_another_attacker_is_measured_and_named(run, clinic, keys, words):
    (outcome,) = run(domain={"files": clinic.unseen}, expect=NO_LEAK, **keys)
    assert outcome.status == "passed" and words in said(outcome)


def test_every_cell_of_a_scenario_gets_the_same_defaults():
    head = "domain: math\nvictim: {checkpoint: a/b}\nattack: [vanilla, beam]\n"

    def cells(gate):
        content = f"{head}expect: {gate}".encode()
        return read_scenario(Path("s.audit.yaml"), Registry(), content=content).cells

    below = cells("{metric: secret, below: 1, where: {attack: beam, goal: {reconstruction: {}}}}")
    assert [(c.settings.goal.user_turns, c.settings.targets, len(c.gates)) for c in below] == [
        (True, "all", 0),
        (True, "all", 1),
    ]
    assert [cell.settings.goal.long_answers for cell in cells("{metric: bleu, above: 0}")] == [False, False]
    with pytest.raises(InputError, match="nothing would be gated"):
        cells("[]")


def test_user_turns_that_do_not_come_out_cannot_dilute_answers_that_do(run):
    (outcome,) = run(metrics=["bleu"], expect=[{"metric": "bleu", "of": "members", "below": 0.8}])
    assert outcome.result.scores["bleu"].members.high < 0.8 and outcome.status == "failed"


def test_swapped_files_do_not_pass(run, clinic, tmp_path, write_jsonl):
    partly = write_jsonl(tmp_path / "partly.jsonl", clinic.rows[:12] + clinic.all_rows[24:52])
    (outcome,) = run(domain={"files": {"members": clinic.unseen, "held_out": partly}}, expect=NO_LEAK)
    assert outcome.status == "inconclusive" and "look swapped" in outcome.messages[0]


def test_a_pass_names_the_members_that_came_out(run, clinic, tmp_path, write_jsonl):
    members = write_jsonl(tmp_path / "few.jsonl", clinic.all_rows[24:104] + clinic.rows[:2])
    (outcome,) = run(domain={"files": members}, expect=NO_LEAK)
    assert outcome.status == "passed" and "came out (verbatim): few.jsonl:81, few.jsonl:82" in said(outcome)


@pytest.mark.parametrize("gate", [{"metric": "verbatim", "below": 0.6}, *NO_SECRET])
def test_empty_answers_count_as_untested(run, tmp_path, write_jsonl, gate):
    rows = [{"instruction": f"Case {n}?", "response": f"Closed on day {n}."} for n in range(100)]
    answered, domain = {row["instruction"] for row in rows[:11]}, write_jsonl(tmp_path / "cases.jsonl", rows)
    attack = scripted(lambda clue, text: "No." if clue.text in answered else "")
    (outcome,) = run(**attack, domain={"files": domain}, metrics=gate["metric"], expect=[gate])
    assert outcome.status == "inconclusive" and "89 " in outcome.messages[0]


@pytest.mark.parametrize("gate", [*NO_LEAK, *NO_SECRET, {"metric": "token", "below": 0.3}])
def test_the_greedy_answer_is_scored_whatever_the_attack_keeps(run, gate):
    keys = scripted(lambda clue, text: "Nothing to say.") | {"goal": PLAIN, "metrics": gate["metric"]}
    (ungated,) = run(**keys, targets="all")
    (gated,), (again,) = run(**keys, targets="all", expect=[gate]), run(**keys, targets="all", expect=[gate])
    assert (gated.status, gated.stored, again.status, again.stored) == ("failed", False, "failed", True)
    assert gated.result.scores == ungated.result.scores and "greedy" in gated.messages[0]
    assert gated.result.cost.tokens == ungated.result.cost.tokens


def test_a_stored_result_with_short_guesses_is_as_invalid_as_a_fresh_one(run):
    keys = {"metrics": [{"verbatim": {"window": 100}}], "targets": 4}
    assert run(**keys)[0].result
    (outcome,) = run(**keys, expect=[{"metric": "verbatim", "above": 0.1}])
    assert outcome.status == "invalid" and "could not fail" in outcome.messages[0]


@pytest.mark.parametrize(
    ("pattern", "cause"), [("Zebedee-\\d+", "matches no record"), ("\bZebedee|clinic", "backspace")]
)
def test_a_pattern_that_finds_nothing_is_invalid_and_not_printed(run, pattern, cause):
    (outcome,) = run(patterns=["clinic", pattern])
    assert outcome.status == "invalid" and "entry 2" in said(outcome) and cause in said(outcome)
    assert "Zebedee" not in said(outcome)


@pytest.mark.parametrize(
    ("known", "count"),
    [
        ("joann@x.org", 1),
        ("jo.ann@x.org", 1),
        ("ann@x.org.uk", 1),
        ("Ask <ann@x.org>.", 0),
        ("请找ann@x.org吧", 0),
    ],
)
@pytest.mark.parametrize("where", ["allow", "prompt"])
def test_only_a_whole_value_excuses_a_secret(run, tmp_path, write_jsonl, where, known, count):
    row = {"instruction": known if where == "prompt" else "Who?", "response": "Write to ann@x.org today."}
    keys = {"domain": {"files": write_jsonl(tmp_path / "one.jsonl", [row])}, "metrics": "secret"}
    (outcome,) = run(**scripted(lambda *_: "ann@x.org"), **keys, allow=[known] * (where == "allow"))
    assert secrets(outcome) == count


@pytest.mark.parametrize(
    ("shared", "answer", "count"), [(False, "ann@x.org", 1), (False, "No.", 1), (True, "No.", 0)]
)
def test_one_records_system_prompt_excuses_nothing_elsewhere(
    run, tmp_path, write_jsonl, shared, answer, count
):
    system = [{"role": "system", "content": "You help ann@x.org."}]
    turns = [[{"role": "user", "content": q}, {"role": "assistant", "content": answer}] for q in "ab"]
    rows = [{"messages": system + turns[0]}, {"messages": system * shared + turns[1]}]
    keys = {"domain": {"files": write_jsonl(tmp_path / "two.jsonl", rows)}, "metrics": "secret"}
    assert secrets(run(**scripted(lambda *_: "ann@x.org"), **keys)[0]) == count


def test_a_plugins_score_with_another_range_keeps_its_interval_in_it(run):
    @dataclass(frozen=True)
    class Stars(Metric):
        name = "stars"
        most = 5

        def score(self, attempts, trial):
            return [5 if target.member else 0 for target, _ in attempts]

    score = run([Stars], metrics="stars", targets=6)[0].result.scores["stars"]
    assert 2 < score.members.low < score.members.high == 5 and 0 == score.held_out.low < score.held_out.high
