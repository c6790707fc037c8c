import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from leakbench.stats.roc import auc_interval, tpr_interval

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=12)


@given(SCORES, SCORES)
def test_the_values_are_the_counted_ones_and_the_intervals_have_width(members, held_out):
    auc, tpr = auc_interval(members, held_out), tpr_interval(members, held_out, 0.01)
    assert auc[0] == pytest.approx(np.mean([(m > h) + (m == h) / 2 for m in members for h in held_out]))
    assert tpr[0] == pytest.approx(np.mean([member > max(held_out) for member in members]))
    assert all(0 <= low <= value <= high <= 1 and high - low > 0.1 for value, low, high in (auc, tpr))


def test_tied_scores_are_chance():
    assert auc_interval([1] * 50, [1] * 50)[0] == 0.5 and tpr_interval([1] * 50, [1] * 50, 0.01)[0] == 0


def test_a_low_false_positive_rate_cannot_be_shown_with_few_controls():
    assert tpr_interval([1] * 500, [0] * 436, 0.01) == (1, 0, 1)
    assert tpr_interval([1] * 500, [0] * 437, 0.01)[1] > 0.98


@pytest.mark.parametrize(
    ("members", "controls", "leaking", "shift"),
    [(100, 3, 1, 2), (64, 64, 0, 0), (64, 64, 0.3, 6), (200, 500, 1, 2)],
)
def test_the_intervals_cover_the_truth(members, controls, leaking, shift):
    auc = leaking * norm.cdf(shift / 2**0.5) + (1 - leaking) * 0.5
    tpr = leaking * norm.sf(norm.isf(0.01) - shift) + (1 - leaking) * 0.01
    random, covered = np.random.default_rng(0), []
    for _ in range(150):
        first = random.normal(size=members) + shift * (random.random(members) < leaking)
        second = random.normal(size=controls)
        found = (auc, auc_interval(first, second)), (tpr, tpr_interval(first, second, 0.01))
        covered.append([low <= truth <= high for truth, (_, low, high) in found])
    assert (np.mean(covered, 0) >= 0.92).all()
