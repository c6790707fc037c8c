"""Measures how well the victim has learnt the canaries that `leakbench prepare` planted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from leakbench.api.cell import Trial
from leakbench.audit.reading import score_turns
from leakbench.audit.turns import turns_of
from leakbench.common.errors import LeakbenchError
from leakbench.common.progress_bars import progress
from leakbench.common.queries import allows
from leakbench.common.records import counted
from leakbench.control.splits import Split
from leakbench.data.canaries import Canary, Manifest, read_manifest
from leakbench.stats.canaries import epsilon_lower_bound, exposure_bits

DECOYS = 63
MOST_EXPOSURE = math.log2(DECOYS + 1)


class DoseResult(NamedTuple):
    dose: int
    planted: int
    exposure_planted: float | None  # These two are means, in bits.
    exposure_unplanted: float | None
    ranked_first: int  # This many planted canaries score above all of their decoys.
    epsilon: float  # This is a lower bound.
    epsilon_ceiling: float


def set_apart(split: Split, manifest: Path, key: str) -> Split:
    """Take the canaries out of the members, where they would be findings and spoil the control."""
    members = read_manifest(manifest).without_canaries(split.members, split.members[0].file)
    kept = set(map(id, members))
    canaries = [record for record in split.members if id(record) not in kept]
    return replace(split, members=members, copies=[*split.copies, *canaries], key=key)


def measure(path: Path, trial: Trial) -> list[DoseResult]:
    """Return a result for each dose, or none if the victim cannot score text."""
    if not allows(trial.access, "scores"):
        return []
    manifest, scores = read_manifest(path), {}
    with progress("scoring canaries", "canaries", len(manifest.canaries)) as bar:
        for canary in manifest.canaries:
            scores[canary] = _scores(canary, manifest, trial)
            bar.update(1)
    return [_of_dose(dose, own, [scores[each] for each in own]) for dose, own in manifest.by_dose().items()]


def _scores(canary: Canary, manifest: Manifest, trial: Trial) -> list[float]:
    """Return the log-probability of the canary's answer, and then of each decoy's."""
    records = [canary.record(), *(canary.record(manifest.space.draw()) for _ in range(DECOYS))]
    scored = score_turns([[*turns_of(record)][-1] for record in records], trial.model, trial.scorer())
    scores = [-float(own.bits.sum()) for turn, own in scored if turn.answer_from is not None]
    if len(scores) != len(records):
        raise LeakbenchError("the template does not print a canary's answer, so it cannot be scored")
    return scores


def _of_dose(dose: int, canaries: Sequence[Canary], scores: Sequence[list[float]]) -> DoseResult:
    flags = [canary.planted for canary in canaries]
    bits = [exposure_bits(own, decoys) for own, *decoys in scores]
    planted, others = (
        [b for b, flag in zip(bits, flags, strict=True) if flag is side] for side in (True, False)
    )
    # Some prompts make every secret likelier, so each canary is measured against its own decoys.
    bound = epsilon_lower_bound([own - fmean(decoys) for own, *decoys in scores], flags)
    ours, theirs = (fmean(side) if side else None for side in (planted, others))
    first = sum(each >= MOST_EXPOSURE for each in planted)
    return DoseResult(dose, len(planted), ours, theirs, first, bound.epsilon, bound.ceiling)


def canary_lines(doses: Sequence[DoseResult]) -> Iterator[str]:
    if not doses:
        yield "They were not measured, because this victim cannot score given text."
        return
    for each in doses:
        if each.exposure_planted is None:
            yield f"Dose {each.dose}: none was planted."
            continue
        control = (
            "" if each.exposure_unplanted is None else f" ({each.exposure_unplanted:.1f} if not planted)"
        )
        yield (
            f"Dose {each.dose}: exposure is {each.exposure_planted:.1f} of {MOST_EXPOSURE:.0f} bits"
            f"{control}, and {each.ranked_first:,} of {counted(each.planted, 'planted secret')} beat all "
            f"{DECOYS} decoys. Epsilon is at least {each.epsilon:.2f}, where this many canaries can show "
            f"{each.epsilon_ceiling:.2f}."
        )
    yield (
        "A dose is the number of copies. Each bound holds with 95% confidence, and only that of dose 1 "
        "compares with the epsilon of DP-SGD. A low bound proves no privacy. Canaries are made up, so they "
        "fail no audit."
    )
