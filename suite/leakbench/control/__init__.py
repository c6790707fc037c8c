"""Splits the records, draws the sample, and checks that its control is fair."""

from leakbench.control.blind_test import blind_scores
from leakbench.control.near_duplicates import without_members
from leakbench.control.sample import draw_records
from leakbench.control.splits import fingerprint, split_for_training

__all__ = ["blind_scores", "draw_records", "fingerprint", "split_for_training", "without_members"]
