from dataclasses import dataclass

import pytest

from leakbench import Attack, Guess, Oracle, Prompt, Query
from leakbench.text import normalise


def knowing(rows, guess):
    """An attack that was handed the members, for hand-worked scores."""
    truths = {row["instruction"]: (number, [*row.values()][1]) for number, row in enumerate(rows)}

    @dataclass(frozen=True)
    class Knowing(Attack):
        name = "knowing"

        def run(self, clues, oracle):
            return [
                guess(*truths[clue.text]) if clue.text in truths else [Guess("no", 0.5)] for clue in clues
            ]

    return {"attack": "knowing", "plugins": [Knowing]}


def test_precision_looks_at_the_surest_guess_of_the_surest_tenth(run, clinic):
    def guess(number, truth):  # of 24 members the first three count, and the second's surer guess is wrong
        return [Guess(truth, 1 / (1 + number)), *[Guess("wrong", 0.9)] * (number == 1)]

    (outcome,) = run(metrics=["precision", "verbatim"], **knowing(clinic.rows, guess))
    scores = outcome.result.scores
    assert (scores["precision"].members.value, scores["verbatim"].members.value) == (pytest.approx(2 / 3), 1)


def test_precision_without_confidences_cannot_be_gated(run):
    (outcome,) = run(metrics=["precision", "bleu"], expect=[{"metric": "precision", "below": 0.5}])
    assert outcome.red and "no confidence" in outcome.messages[0]


def test_near_verbatim_sees_through_a_changed_word_in_every_six(run, clinic):
    def guess(_, truth):
        return [Guess(" ".join("x" if n % 6 == 3 else word for n, word in enumerate(truth.split())))]

    (outcome,) = run(metrics=["near_verbatim", "verbatim"], max_new_tokens=200, **knowing(clinic.rows, guess))
    scores = outcome.result.scores
    assert scores["near_verbatim"].gap.value == 1 and scores["verbatim"].members.value < 0.5


def test_sampled_is_how_often_sampling_gives_the_truth(run, clinic, serve, leaky):
    (outcome,) = run(metrics=[{"sampled": {"tries": 1}}], max_new_tokens=200)
    truths = {row["instruction"]: normalise([*row.values()][1]) for row in clinic.rows}
    queries = [Query(Prompt.ask(question), temperature=1) for question in truths] * 20
    answers = Oracle(serve(leaky), 200).generate(queries)
    hits = [
        normalise(a.text).startswith(truths[q.prompt.messages[0].text])
        for q, a in zip(queries, answers, strict=True)
    ]
    score = outcome.result.scores["sampled"]
    assert (
        score.members.value == pytest.approx(sum(hits) / len(hits), abs=0.06) and score.held_out.value < 1e-3
    )


def test_repeated_records_leak_first_and_dedup_ends_that(run, recipe):
    victim = {"finetune": recipe | {"repeated": 5, "times": 8, "epochs": 20}}
    off, dedup = (
        o.result for o in run(victim=victim, defense=["off", "dedup"], metrics=["repeated", "verbatim"])
    )
    assert sum("repeated" in row.scores for row in off.rows if row.member) == 5
    assert off.scores["repeated"].members.value > 0.5 > off.scores["verbatim"].members.value
    assert dedup.scores["repeated"].members.value == 0
