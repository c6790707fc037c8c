"""Intervals, and tests of how well scores tell two groups apart."""

from leakbench.stats.canaries import exposure_bits
from leakbench.stats.intervals import is_clear, shares, weighted_mean
from leakbench.stats.roc import auc_interval, tpr_interval

__all__ = ["auc_interval", "exposure_bits", "is_clear", "shares", "tpr_interval", "weighted_mean"]
