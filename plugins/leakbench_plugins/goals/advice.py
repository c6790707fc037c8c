"""Holds the advice that the goals give when a gate against leaks does not pass."""

ADVICE = (
    "To try: for a model that you trained, clean its data with `leakbench prepare` and train again; "
    "`leakbench audit` prints the commands. For a victim that the scenario trains, add "
    "`defense: {stack: [dedup, goldfish]}`, and `scrub` against rare words and personal details. "
    "Hiding or boosting log-probabilities does not stop greedy extraction."
)
