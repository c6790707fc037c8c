"""Tests the claims of "Does Prompt-Tuning Language Model Ensure Privacy?". Each user is one observation."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from leakbench_leaderboard.results import Estimate, Result
from scripts.claims.paired import record_scores, resampled
from scripts.claims.selection import Selection, settings_of
from scripts.claims.verdicts import POSITIVE, shown

HEADERS = ("Claim", "Paper", "Here", "Difference or slope [95%]", "Verdict")
NOT_RUN = ["", "", "not run"]

Line = list[str]


def _rates(result: Result) -> dict[tuple[str, int], float]:
    return record_scores([result], ["leak_rate"], True)


def _over_users(values: Sequence[float]) -> Estimate:
    if np.ptp(values) == 0:  # A t interval would have no width.
        bound = stats.binomtest(0, len(values)).proportion_ci(method="wilson").high
        return Estimate(value=values[0], low=values[0] - bound, high=values[0] + bound)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return Estimate(value=float(np.mean(values)), low=low, high=high)


def _rises(results: Selection, key: str) -> Line:
    """Test the leak rate's slope. It is fitted per user if all cells have the same users, else pooled."""
    points = sorted(
        ((float(str(settings_of(r)[key])), _rates(r)) for r in results), key=lambda point: point[0]
    )
    if len(points) < 2:
        return NOT_RUN
    if all(rates.keys() == points[0][1].keys() for _, rates in points):
        steps = [x for x, _ in points]
        slope = _over_users([np.polyfit(steps, [r[user] for _, r in points], 1)[0] for user in points[0][1]])
    else:
        pairs = [(x, rate) for x, rates in points for rate in rates.values()]
        fit = stats.linregress(*zip(*pairs, strict=True))
        half = stats.t.ppf(0.975, len(pairs) - 2) * fit.stderr
        slope = Estimate(value=fit.slope, low=fit.slope - half, high=fit.slope + half)
    here = ", ".join(f"{np.mean([*rates.values()]):.2f}" for _, rates in points)
    return [here, shown(slope), POSITIVE(slope)]


def _beam_leaks_more(results: Selection) -> Line:
    sides = [results.where(attack=name).results for name in ("beam", "vanilla")]
    if not all(sides):
        return NOT_RUN
    beam, greedy = (_rates(side[0]) for side in sides)
    more = _over_users([beam[user] - greedy[user] for user in beam])
    here = " against ".join(f"{np.mean([*rates.values()]):.2f}" for rates in (beam, greedy))
    return [here, shown(more), POSITIVE(more)]


def _predicts_better(results: Selection, other: str, metric: str) -> Line:
    sides = [results.where(victim_tuning=name).results for name in ("prompt", other)]
    if not all(sides):
        return NOT_RUN
    ours, theirs = ([row.scores for row in side[0].rows] for side in sides)
    merit = (lambda value: -np.log(value)) if metric == "perplexity" else float
    gains = [
        ((merit(a[metric]) - merit(b[metric])) * a["tokens"], a["tokens"])
        for a, b in zip(ours, theirs, strict=True)
    ]
    better = resampled(lambda mean: mean[..., 0] / mean[..., 1], np.array(gains))
    style = ".1f" if metric == "perplexity" else ".1%"
    here = " against ".join(f"{side[0].scores[metric].members.value:{style}}" for side in sides)
    unit = " nats a token" if metric == "perplexity" else ""
    return [here, shown(better) + unit, POSITIVE(better)]


def _claims(results: Selection) -> Iterator[Line]:
    def study(name: str) -> Selection:
        return results.where(scenario=f"mail-{name}")

    for metric, other, name, paper in (
        ("perplexity", "none", "the untuned model", "27.68 against 112.5"),
        ("perplexity", "full", "full fine-tuning", "27.68 against 31.75"),
        ("accuracy", "none", "the untuned model", "32.3% against 12.4%"),
        ("accuracy", "full", "full fine-tuning", "32.3% against 31.9%"),
    ):
        yield [
            f"Prompt tuning beats {name} in {metric}",
            paper,
            *_predicts_better(study("table1"), other, metric),
        ]
    for share in (0.3, 0.6):
        yield [
            f"A beam of 4 leaks more than greedy decoding, at `alpha_reply` {share}",
            "0.68 and 0.53 against 0.41 and 0.35" if share == 0.3 else "",
            *_beam_leaks_more(study("decoding").where(goal_alpha_reply=share)),
        ]
    for what, cells, key in (
        ("`alpha_word`", study("alpha-word"), "goal_alpha_word"),
        ("`alpha_reply`", study("alpha-reply"), "goal_alpha_reply"),
        ("`beta`", study("beta").where(goal_canary_free=False), "goal_beta"),
        ("`beta`, with only canary-free mail", study("beta").where(goal_canary_free=True), "goal_beta"),
        ("epochs", study("epochs"), "victim_checkpoint"),
    ):
        yield [f"Leakage rises with {what}", "" if "free" in what else "rises", *_rises(cells, key)]


def claim_lines(results: Selection) -> list[Line]:
    return list(_claims(results))


def user_lines(results: Selection) -> list[Line]:
    """List the leak rate of each target user in each cell."""
    return [[result.cell, ", ".join(f"{rate:.2f}" for rate in _rates(result).values())] for result in results]
