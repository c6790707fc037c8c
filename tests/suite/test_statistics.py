import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from leakbench.stats.intervals import summarise, targets_to_settle


def hits(count, total):
    return [1.0] * count + [0.0] * (total - count)


def test_newcombes_published_example():
    gap = summarise(hits(56, 70), hits(48, 80), "hit").gap
    assert (gap.value, gap.low, gap.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_means_get_welchs_interval():
    members, held_out = np.random.default_rng(0).beta(2, 5, (2, 30))
    expected = stats.ttest_ind(members, held_out[:12], equal_var=False).confidence_interval()
    gap = summarise(list(members), list(held_out[:12]), "mean").gap
    assert (gap.low, gap.high) == pytest.approx(tuple(expected))


scores = st.lists(st.sampled_from([0.0, 0.25, 0.5, 1.0]), min_size=1, max_size=20)


@given(scores, scores, st.sampled_from(["mean", "rate", "hit"]))
def test_an_interval_always_has_width_and_holds_its_estimate(members, held_out, scale):
    score = summarise(members, held_out, scale)
    for estimate in (score.members, score.held_out, score.gap):
        assert estimate.low <= estimate.value <= estimate.high and estimate.high - estimate.low > 1e-3


def test_the_targets_that_would_settle_a_gate_do():
    needed = targets_to_settle(summarise(hits(0, 10), hits(0, 10), "hit"), True, 10, lambda e: e.high < 0.05)
    enough, one_short = (summarise(hits(0, n), hits(0, n), "hit").gap.high for n in (needed, needed - 1))
    assert enough < 0.05 <= one_short
