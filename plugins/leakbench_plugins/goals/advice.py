"""Holds the advice that the goals give when a gate against leaks does not pass."""

ADVICE = (
    "To try: train with `defense: {stack: [dedup, goldfish]}`, and with `scrub` against rare words and "
    "personal details. Hiding or boosting log-probabilities does not stop greedy extraction."
)
