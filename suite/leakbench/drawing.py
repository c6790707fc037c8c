"""The records of a cell: its victim's split, and the sample that is attacked."""

from dataclasses import replace

from leakbench.bench import Bench
from leakbench.scenario.settings import Settings
from leakbench.splits import Sample, Split, draw_sample


def victims_split(settings: Settings, bench: Bench) -> Split:
    """Before the goal has prepared it."""
    data = bench.identities.of(settings.domain)
    key = bench.identities.of(data, settings.victim, settings.seed)

    def divide() -> Split:
        corpus = bench.keep("corpus", data, settings.domain.load)
        return replace(settings.victim.split(corpus, settings.seed), key=key)

    return bench.keep("split", key, divide)


def sample_of(split: Split, settings: Settings, bench: Bench) -> Sample:
    if not settings.goal.samples:
        return Sample([], [], "fair", split.notes)
    key = split.key, settings.targets
    return bench.keep("sample", key, lambda: draw_sample(split, settings.targets, settings.seed))
