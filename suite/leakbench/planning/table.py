"""Formats a plan as plain text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tabulate import tabulate
from tqdm import tqdm

from leakbench.planning.planner import CellPlan, VictimPlan

CACHED = ("ready", "in use")
NOT_COUNTED = """\
Attack tokens are for a model that never ends an answer. Memory is that of the weights and the optimizer.
Not counted: prompts, activations, the engine's cache, metrics, benchmarks and retraining."""


def _count(value: int | None) -> str:
    return "?" if value is None else f"{value:,}"


def _size(value: int | None) -> str:
    return "?" if value is None else tqdm.format_sizeof(value, "B")


def _state(victim: VictimPlan) -> str:
    return "cached" if victim.state in CACHED else victim.state or "to train"


def _row(plan: CellPlan) -> list[str]:
    needs = [" ".join(v.key[:12] for v in plan.victims), _count(plan.tokens), _count(plan.base_tokens)]
    return [plan.name, plan.status, *([*needs, _size(plan.memory)] if plan.status == "to run" else [""] * 4)]


def plan_lines(plans: Sequence[CellPlan]) -> Iterator[str]:
    headers = ["cell", "status", "victims", "victim tokens", "base tokens", "memory"]
    yield tabulate(map(_row, plans), headers, disable_numparse=True) + "\n"
    running = [plan for plan in plans if plan.status == "to run"]
    victims = dict.fromkeys(victim for plan in running for victim in plan.victims)
    if victims:
        rows = [[v.key[:12], _state(v), _count(v.tokens), _size(v.memory)] for v in victims]
        headers = ["victim", "status", "training tokens", "memory a process"]
        yield tabulate(rows, headers, disable_numparse=True) + "\n"
    for problem, count in Counter(plan.problem for plan in plans if plan.problem).items():
        first = next(plan.name for plan in plans if plan.problem == problem)
        others = f" and {count - 1:,} more" if count > 1 else ""
        yield f"{first}{others}: {problem}"
    statuses = Counter(plan.status for plan in plans)
    yield f"{len(plans):,} cells: " + ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    if not running:
        return
    untrained = [victim for victim in victims if victim.state not in CACHED]
    yield f"to train: {len(untrained):,} victims, {sum(v.tokens or 0 for v in untrained):,} tokens"
    uncounted = statuses["unknown"] + sum(plan.tokens is None for plan in running)
    caveat = f", and those of {uncounted:,} cells that could not be counted" if uncounted else ""
    yield (
        f"to attack: {sum(p.tokens or 0 for p in running):,} victim tokens and "
        f"{sum(p.base_tokens or 0 for p in running):,} base tokens{caveat}"
    )
    needs: list[CellPlan | VictimPlan] = [*running, *untrained]
    yield f"most memory in one process: {_size(max(each.memory or 0 for each in needs) or None)}"
    yield NOT_COUNTED
