"""Measures how well scores tell members from held-out records. The intervals keep their width at 0 and 1."""

from collections.abc import Sequence
from statistics import NormalDist

Interval = tuple[float, float, float]  # The value comes first, then its low and high ends.


def _labelled(members: Sequence[float], held_out: Sequence[float]) -> tuple[list[int], list[float]]:
    return [1] * len(members) + [0] * len(held_out), [*members, *held_out]


def auc_interval(
    members: Sequence[float], held_out: Sequence[float], confidence: float = 0.95, cross_fitted: bool = False
) -> Interval:
    """Return the AUC and its interval, which holds every true AUC that could plausibly have given it.

    The interval uses Hanley and McNeil's symmetric variance. `cross_fitted` doubles the variance, because
    each text then affects both its own score and the training for the other folds.
    """
    import numpy as np
    from sklearn.metrics import roc_auc_score

    auc = float(roc_auc_score(*_labelled(members, held_out)))
    true = np.linspace(0, 1, 10_001)
    others = (len(members) + len(held_out)) / 2 - 1
    spread = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true)))
    variance = (2 if cross_fitted else 1) * spread / (len(members) * len(held_out))
    # This continuity correction is needed because, with few records on one side, the AUC is too skewed for
    # its variance alone.
    slack = 0 if cross_fitted else 1 / (4 * min(len(members), len(held_out)))
    plausible = true[
        abs(auc - true) <= NormalDist().inv_cdf((1 + confidence) / 2) * np.sqrt(variance) + slack
    ]
    return auc, float(plausible.min(initial=auc)), float(plausible.max(initial=auc))


def tpr_interval(members: Sequence[float], held_out: Sequence[float], fpr: float) -> Interval:
    """Return the true-positive rate at the false-positive rate `fpr`, with its 95% interval.

    The rate is the share of members above the threshold that `fpr` of all non-members pass. That threshold is
    itself uncertain, so two of the held-out scores bracket it, and each gives one end of the interval.
    """
    from scipy.stats import binom
    from sklearn.metrics import roc_curve
    from statsmodels.stats.proportion import proportion_confint

    false, true, _ = roc_curve(*_labelled(members, held_out), drop_intermediate=False)
    value = float(true[false <= fpr].max())
    tail = 0.05 / 4  # Each of the two ends can be wrong through its threshold or through its share.
    fewest, most = map(int, binom.ppf([tail, 1 - tail], len(held_out), fpr))
    ranked = sorted(held_out, reverse=True)

    def share_above(threshold: float) -> tuple[float, float]:
        return proportion_confint(sum(score > threshold for score in members), len(members), 2 * tail, "beta")

    # Among few held-out records there may be none from the top `fpr`, so nothing bounds the threshold above.
    low = share_above(ranked[fewest - 1])[0] if fewest else 0.0
    high = share_above(ranked[most])[1] if most < len(ranked) else 1.0
    return value, min(value, float(low)), max(value, float(high))
