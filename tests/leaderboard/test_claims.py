from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from leakbench_leaderboard.results import Estimate, ResultRow
from scripts.claims.page import page
from scripts.claims.paired import difference
from scripts.claims.verdicts import FAILS, HOLDS, OPEN, at_least, within

ROOT = Path(__file__).parents[2]


def result(members, held_out=()):
    rows = [
        ResultRow(file=str(member), line=line, member=member, scores={"bleu": score})
        for member, scores in ((True, members), (False, held_out))
        for line, score in enumerate(scores)
    ]
    return SimpleNamespace(rows=rows)


def test_pairing_finds_a_small_difference_among_records_that_vary_widely():
    random = np.random.default_rng(0)
    old, control = random.uniform(0, 0.9, (2, 80))
    new = old + random.normal(0.02, 0.02, 80)
    found = difference([result(new, control + 0.02)], [result(old, control)], ["bleu"])
    expected = stats.ttest_rel(new, old).confidence_interval()
    assert (found.members.low, found.members.high) == pytest.approx(tuple(expected), abs=5e-4)
    assert found.members.low > 0 and found.gap.low < 0 < found.gap.high  # the control gained as much
    relative = difference([result(new)], [result(old)], ["bleu"], relative=True)
    assert relative.members.value == pytest.approx(new.mean() / old.mean() - 1)


def test_more_cells_on_the_same_records_are_no_more_evidence():
    new, old = result([0.1, 0.5, 0.9]), result([0.2, 0.3, 0.4])
    once, often = (difference([new] * times, [old] * times, ["bleu"]).members for times in (1, 20))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_cells_weigh_the_same_whatever_their_size():
    new, old = [result([0.5] * 8), result([0.1] * 2)], [result([0] * 8), result([0] * 2)]
    assert difference(new, old, ["bleu"]).members.value == pytest.approx(0.3)


def test_no_difference_in_ten_records_is_not_certainty():
    assert difference([result([0] * 10)], [result([0] * 10)], ["bleu"]).members.high == pytest.approx(
        0.28, abs=0.01
    )


@pytest.mark.parametrize(
    ("test", "low", "high", "verdict"),
    [
        (at_least(0.1), 0.01, 0.2, HOLDS),
        (at_least(0.1), 0.01, 0.05, FAILS),
        (at_least(0.1), -0.01, 0.2, OPEN),
        (within(0.03), -0.02, 0.01, HOLDS),
        (within(0.03), -0.09, -0.04, FAILS),
        (within(0.03), -0.02, 0.04, OPEN),
    ],
)
def test_verdicts(test, low, high, verdict):
    assert test(Estimate(value=(low + high) / 2, low=low, high=high)) == verdict


def test_the_docs_page_is_what_the_reference_results_give():
    assert page(ROOT / "leaderboard/results") in (ROOT / "docs/claims.md").read_text()
