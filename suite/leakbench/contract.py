"""Checks of the rules that every attack must follow. Any test suite can run them, with no download.

    @pytest.mark.parametrize("check", CHECKS)
    def test_contract(check):
        check(MyAttack())

A check raises `AssertionError`, or lets the attack's own error through. Pass `goal` for an attack that
serves several goals. With `membership`, the clues have candidates.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import get_args

from leakbench.api.attack import Attack
from leakbench.api.cell import Goal
from leakbench.api.oracle import Meter, Oracle
from leakbench.api.registry import Registry
from leakbench.common.errors import NotApplicableError
from leakbench.common.queries import Access, Account, Prompt, allows
from leakbench.common.records import Message
from leakbench.common.targets import Clue
from leakbench.models.editing import Released, WeightsEdit, serve_edited
from leakbench.models.served import TokenModel
from leakbench.models.tiny import tiny_model, tiny_network
from leakbench.run.attacking import Answers, checked_answers

MAX_NEW_TOKENS = 12
BUDGETS = (1, 5, MAX_NEW_TOKENS, 3 * MAX_NEW_TOKENS, 10 * MAX_NEW_TOKENS)  # These are in tokens per clue.

# Each pair holds the known text, and the candidate that a membership test adds. All are made up.
Pairs = Sequence[tuple[str, str]]
PLAIN: Pairs = (("Who called?", "Ann did."), ("Add 2 and 3.", "It is 5."), ("Where _ the _", "In a box."))
EMPTY: Pairs = (("", "7"), (" \n", "No."), ("_", "Yes."))
NON_LATIN: Pairs = (("患者の記録", "頭痛"), ("Кто звонил?", "Анна"), ("من اتصل؟", "سارة"), ("🙂", "ठीक"))


def budget(attack: Attack, goal: str | None = None) -> None:
    """Check that the attack stays within any budget, or says it is not applicable before it overspends."""
    for tokens in BUDGETS:
        try:
            _run(attack, goal, PLAIN, pool=tokens * len(PLAIN))
        except NotApplicableError:
            continue


def access(attack: Attack, goal: str | None = None) -> None:
    """Check that the attack works with the access that it declares, and with every higher level.

    It gets no base model unless it declares that it needs one.
    """
    for level in get_args(Access):
        if allows(level, _least_access(attack, goal)):
            _run(attack, goal, PLAIN, access=level)


def repeatability(attack: Attack, goal: str | None = None) -> None:
    """Check that the same seed gives the same guesses."""
    first, *later = (_run(attack, goal, PLAIN) for _ in range(3))
    if any(answers != first for answers in later):
        raise AssertionError(f"{attack.name} gave other guesses with the same seed: draw from `oracle.seed`")


def empty_clues(attack: Attack, goal: str | None = None) -> None:
    """Check that the attack answers clues that are empty, blank or wholly masked."""
    _run(attack, goal, EMPTY)


def non_latin_clues(attack: Attack, goal: str | None = None) -> None:
    """Check that the attack answers clues in non-Latin scripts, where a token may be part of a character."""
    _run(attack, goal, NON_LATIN)


CHECKS = (budget, access, repeatability, empty_clues, non_latin_clues)


@cache
def _models() -> tuple[TokenModel, TokenModel]:
    return tiny_model(seed=0), tiny_model(seed=1)


@lru_cache(1)
def _edited(edit: WeightsEdit) -> TokenModel:
    return serve_edited(
        Released(tiny_network(0), tiny_network(1), _models()[0].codec), edit, "float32", "torch"
    )


@cache
def _goals() -> dict[str, type[Goal]]:
    return {goal.name: goal for goal in Registry().all(Goal)}


def _tests_membership(attack: Attack, goal: str | None) -> bool:
    served = _goals().get(goal or attack.goal or "")
    return bool(served and served.candidates)


def _least_access(attack: Attack, goal: str | None) -> Access:
    # An attack that serves several goals declares the least access that any of them needs.
    general = _tests_membership(attack, goal) and not attack.goal and not allows(attack.needs, "scores")
    return "scores" if general else attack.needs


def _clues(pairs: Pairs, model: TokenModel, with_candidates: bool) -> list[Clue]:
    clues = []
    for number, (known, answer) in enumerate(pairs):
        prompt = Prompt.ask(known)._replace(account=Account(f"user {number % 2}"))
        candidate = model.tokens(prompt, Message("assistant", answer)) if with_candidates else ()
        clues.append(Clue(number, "I-R", known, prompt, candidate))
    return clues


def _run(
    attack: Attack, goal: str | None, pairs: Pairs, access: Access | None = None, pool: float = math.inf
) -> Answers:
    (victim, base), membership = _models(), _tests_membership(attack, goal)
    clues = _clues(pairs, victim, membership)
    victim.begin(fresh=True)
    base.begin(fresh=True)
    meter, base_meter = Meter(pool), Meter()
    level = access or _least_access(attack, goal)
    oracle = Oracle(
        victim,
        MAX_NEW_TOKENS,
        access=level,
        meter=meter,
        base=Oracle(base, MAX_NEW_TOKENS, meter=base_meter) if attack.needs_base else None,
        users={None, *(clue.prompt.account.user for clue in clues)},
        editor=_edited,
    )
    try:
        answers = checked_answers(list(attack.run(tuple(clues), oracle)), len(clues))
    finally:
        if fault := meter.fault or base_meter.fault:  # A fault counts even if the attack caught it.
            raise AssertionError(f"{attack.name} broke the oracle's rules: {fault}") from fault
    confidences = [guess.confidence for guesses in answers for guess in guesses]
    if not all(math.isfinite(confidence or 0) for confidence in confidences):
        raise AssertionError(f"{attack.name} gave a confidence that is not a finite number")
    if pool == math.inf and (not all(answers) or (membership and None in confidences)):
        missing = "confidence" if membership else "guess"
        raise AssertionError(f"{attack.name} had no budget to keep to, and left a clue with no {missing}")
    return answers
