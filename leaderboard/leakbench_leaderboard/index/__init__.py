"""Maintains `leaderboard.duckdb`, an index of the result files that can always be rebuilt from them."""

from leakbench_leaderboard.index.database import DATABASE, attach, connect, literal
from leakbench_leaderboard.index.updating import problems_if_current, refresh

__all__ = ["DATABASE", "attach", "connect", "literal", "problems_if_current", "refresh"]
