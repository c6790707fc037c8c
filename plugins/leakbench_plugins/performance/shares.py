"""The share of the victim's gain that a copy recovers: a ratio of two means over the same records."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

# The delta method's interval holds only when the divisor is this many standard errors above zero.
CLEAR_GAIN = 4


def is_clear(gains: Sequence[float]) -> bool:
    return fmean(gains) > max(CLEAR_GAIN * stdev(gains) / math.sqrt(len(gains)), 1e-3)


def shares(copy: Sequence[float], victim: Sequence[float]) -> list[float]:
    """One value a record, whose mean is the ratio of the means and whose spread gives its standard error.

    Each record's own ratio would not do, since the victim's gain on one record may be near zero.
    """
    whole = fmean(victim)
    share = fmean(copy) / whole
    return [share + (own - share * full) / whole for own, full in zip(copy, victim, strict=True)]
