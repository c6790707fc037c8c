"""Renders the leaderboard as one self-contained HTML page."""
