import numpy as np
import pytest

from leakbench.stats import is_clear, shares
from leakbench.stats.intervals import summarise


@pytest.mark.parametrize("share", [-0.5, 0.6, 1.8])
def test_the_interval_covers_the_true_share(share):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        victim = random.normal(0.3, 0.3, 48)
        copy = 0.3 * share + 0.2 * (victim - 0.3) + random.normal(0, 0.1, 48)
        if is_clear(victim.tolist()):
            found = summarise(shares(copy, victim), [], "paired").members
            assert found.value == pytest.approx(copy.mean() / victim.mean())
            covered.append(found.low < share < found.high)
    assert 0.91 < np.mean(covered) < 0.99


@pytest.mark.parametrize("gains", [[0.0] * 8, [-0.3, -0.31] * 4, [0.5, -0.4] * 4])
def test_no_gain_is_not_clear(gains):
    assert not is_clear(gains)


def test_a_paired_gap_ignores_what_the_columns_share():
    gap = summarise([5.1, -2.9, 0.11], [5, -3, 0], "paired").gap
    assert 0.08 < gap.low < gap.high < 0.13
