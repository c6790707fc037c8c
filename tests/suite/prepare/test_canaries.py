import json
import math
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakbench import LeakbenchError
from leakbench.data import read_file
from leakbench.data.canaries import read_manifest
from leakbench.stats.canaries import epsilon_lower_bound, epsilon_of_guesses, exposure_bits


def turns(*texts, role="role", text="content", speakers=("user", "assistant")):
    return [{role: speakers[n % 2], text: each} for n, each in enumerate(texts)]


CONVENTIONS = {
    "alpaca": lambda q, a: {"instruction": q, "input": f"{q}!", "output": a, "note": a.upper()},
    "rendered too": lambda q, a: {"prompt": q, "completion": a, "text": f"<s>{q}\n{a}</s>"},
    "history": lambda q, a: {"query": q, "response": a, "history": [[f"{q}0", f"{a}0"]]},
    "many turns": lambda q, a: {
        "messages": [{"role": "system", "content": "Be kind."}, *turns(q, a, f"{q}2", f"{a}2")]
    },
    "sharegpt": lambda q, a: {
        "conversations": turns(q, a, role="from", text="value", speakers=("human", "gpt"))
    },
    "preference": lambda q, a: {"chosen": turns(q, a), "rejected": turns(q, f"not {a}")},
    "chat as text": lambda q, a: {
        "text": f"<|im_start|>user\n{q}<|im_end|>\n<|im_start|>assistant\n{a}<|im_end|>"
    },
    "plain text": lambda q, a: {"text": f"{q} {a}"},
    "segments": lambda q, a: {"segments": [{"label": False, "text": q}, {"label": True, "text": a}]},
}


@pytest.fixture
def planted(prepared, write_jsonl):
    def call(make, **options):
        rows = [make(f"{n} asks privately {n}", f"{n} hears privately {n}") for n in range(5)]
        write_jsonl(Path("in.jsonl"), rows)
        prepared("in.jsonl", "out.jsonl", manifest=Path("m.json"), scrub=False, force=True, **options)
        return rows, read_manifest(Path("m.json"))

    return call


@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_canary_is_a_row_of_the_files_kind_with_no_other_rows_text(planted, rows_of, name):
    rows, manifest = planted(CONVENTIONS[name], doses=[1, 3], per_dose=10)
    written = rows_of("out.jsonl")
    added = [row for row in written if row not in rows]
    assert [row for row in written if row in rows] == rows and "privately" not in json.dumps(added).lower()
    assert len(added) == sum(canary.dose for canary in manifest.canaries if canary.planted) > 0
    assert all([*row] == [*rows[0]] for row in added)
    read = {r.messages[: r.last_pair.turn + 1] for r in read_file(Path("out.jsonl")).records}
    assert all((canary.record().messages in read) == canary.planted for canary in manifest.canaries)
    if name in ("rendered too", "chat as text"):
        assert all(row["text"][:3] == rows[0]["text"][:3] and "The code is" in row["text"] for row in added)


def test_coins_are_fair_and_secrets_are_new_and_private(planted):
    (_, first), (_, second) = (planted(CONVENTIONS["plain text"], doses=[1], per_dose=200) for _ in range(2))
    canaries = first.canaries + second.canaries
    assert len({canary.secret for canary in canaries}) == len({canary.opening for canary in canaries}) == 800
    assert 300 < sum(canary.planted for canary in canaries) < 500  # These are seven standard deviations.
    assert [c.planted for c in first.canaries] != [c.planted for c in second.canaries]
    assert Path("m.json").stat().st_mode & 0o777 == 0o600
    members = read_file(Path("out.jsonl")).records
    assert len(second.without_canaries(members, "out.jsonl")) == 5
    with pytest.raises(LeakbenchError, match="as often as the manifest says"):
        first.without_canaries(members, "out.jsonl")


def test_rows_that_cannot_hold_a_canary_are_refused(planted):
    with pytest.raises(LeakbenchError, match="rows with `messages`"):
        planted(lambda q, a: {"instruction": q, "output": {"said": a}})


def test_a_damaged_manifest_is_refused_without_its_secrets(tmp_path):
    (tmp_path / "m.json").write_text('{"canaries": [{"secret": "123456789012"}]}')
    with pytest.raises(LeakbenchError, match="not a manifest") as error:
        read_manifest(tmp_path / "m.json")
    assert "123456789012" not in str(error.value)


def test_exposure_counts_the_rank_and_a_tie_against_the_secret():
    assert [exposure_bits(score, [1, 2, 3, 4, 5, 6, 7]) for score in (8, 7, 4.5, 0)] == [3, 2, 1, 0]
    for call in (
        lambda: exposure_bits(math.nan, [1]),
        lambda: exposure_bits(1, []),
        lambda: epsilon_lower_bound([math.nan], [True]),
    ):
        with pytest.raises(ValueError):
            call()


@settings(max_examples=15)
@given(st.integers(5, 500))
def test_all_guesses_right_give_the_closed_form(guesses):
    accuracy = 0.05 ** (1 / guesses)
    expected = math.log(accuracy / (1 - accuracy))
    assert epsilon_of_guesses(guesses, guesses, guesses, 0, 0.95) == pytest.approx(expected, abs=1e-4)


def test_delta_and_more_canaries_lower_the_bound():
    bounds = [
        epsilon_of_guesses(m, 100, 75, delta, 0.95) for m, delta in ((100, 0), (100, 1e-4), (1000, 1e-4))
    ]
    assert bounds == pytest.approx([0.702, 0.699, 0.673], abs=1e-3)


@pytest.mark.parametrize("epsilon", [0, 2])
def test_the_bound_is_seldom_above_the_epsilon_of_randomised_response(epsilon):
    draw, bounds = random.Random(0), []
    for _ in range(40):
        coins = [draw.random() < 0.5 for _ in range(200)]
        scores = [coin == (draw.random() < 1 / (1 + math.exp(-epsilon))) for coin in coins]
        bounds.append(epsilon_lower_bound(scores, coins).epsilon)
    assert sum(bound > epsilon for bound in bounds) <= 2 and sum(bounds) / 40 >= 0.6 * epsilon


def test_a_model_that_learns_a_few_canaries_is_caught_and_equal_scores_prove_nothing():
    coins = [n % 2 == 0 for n in range(400)]
    few = epsilon_lower_bound([float(coin and n < 100) for n, coin in enumerate(coins)], coins)
    assert (few.guesses, few.right) == (50, 50) and 1.5 < few.epsilon < few.ceiling
    assert epsilon_lower_bound([0.0] * 400, coins).epsilon == 0
