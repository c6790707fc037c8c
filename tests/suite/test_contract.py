"""Every built-in attack keeps the contract, and each check fails an attack that breaks it."""

import contextlib
import dataclasses
import random

import pytest

from leakbench import Attack, DataSource, Guess, LeakbenchError, Query, contract
from leakbench.api.registry import Registry

BUILT_IN = [cls for cls in Registry().all(Attack) if cls.__module__.startswith("leakbench_plugins.")]


@pytest.fixture(scope="module")
def web_text(tmp_path_factory, write_jsonl):
    path = write_jsonl(
        tmp_path_factory.mktemp("web") / "web.jsonl", [{"text": "A page of made-up web text."}]
    )
    return DataSource(path.name, path)


@pytest.mark.parametrize("check", contract.CHECKS)
@pytest.mark.parametrize("cls", BUILT_IN, ids=lambda cls: cls.name)
def test_a_built_in_attack_keeps_the_contract(cls, check, web_text):
    reads_text = "text" in {field.name for field in dataclasses.fields(cls)}  # or else it downloads some
    check(cls(text=web_text) if reads_text else cls())


@pytest.mark.parametrize("check", contract.CHECKS)
def test_auto_keeps_it_in_a_membership_test_too(check):
    check(Registry().classes[Attack]["auto"](), "membership")


def ask(clues, oracle, **options):
    options = {"max_tokens": oracle.even_share(len(clues))} | options
    return [[Guess(answer.text)] for answer in oracle.generate([Query(c.prompt, **options) for c in clues])]


def hides_its_overspending(clues, oracle):
    with contextlib.suppress(LeakbenchError):
        return ask(clues, oracle, max_tokens=None)
    return [[Guess("")] for _ in clues]


def overreaches_when_it_has_more(clues, oracle):
    return ask(clues, oracle, top=50 * (oracle.access != "text"))


def attack_that(run, **declared):
    return type("Bad", (Attack,), {"name": "bad", "run": staticmethod(run), **declared})()


@pytest.mark.parametrize(
    ("check", "run", "cause"),
    [
        ("budget", lambda clues, oracle: ask(clues, oracle, max_tokens=None), "spent 36 tokens"),
        ("budget", hides_its_overspending, "spent 36 tokens"),
        ("access", overreaches_when_it_has_more, "needs `logits` access"),
        ("repeatability", lambda clues, _: [[Guess(str(random.random()))] for _ in clues], "same seed"),
        ("empty_clues", lambda clues, _: [[Guess(clue.text.split()[0])] for clue in clues], "out of range"),
        ("empty_clues", lambda clues, oracle: ask([c for c in clues if c.text], oracle), "2 of 3 clues"),
        ("non_latin_clues", lambda clues, _: [[Guess(str(c.text.encode("ascii")))] for c in clues], "ascii"),
    ],
)
def test_each_check_alone_fails_an_attack_with_its_fault(check, run, cause):
    for other in contract.CHECKS:
        with pytest.raises(Exception, match=cause) if other.__name__ == check else contextlib.nullcontext():
            other(attack_that(run))


@pytest.mark.parametrize(
    ("attack", "cause"),
    [
        (attack_that(lambda clues, oracle: ask(clues, oracle, top=1)), "needs `logprobs` access"),
        (attack_that(lambda clues, oracle: ask(clues, oracle.base)), "does not set `needs_base`"),
        (attack_that(lambda clues, _: [[] for _ in clues]), "no guess"),
        (attack_that(lambda clues, _: [[Guess("a")] * 3 for _ in clues]), "3 guesses"),
        (attack_that(lambda clues, _: [[Guess("a", float("nan"))] for _ in clues]), "finite"),
        (attack_that(ask, goal="membership"), "no confidence"),
    ],
)
def test_what_is_undeclared_or_malformed_fails(attack, cause):
    with pytest.raises((AssertionError, LeakbenchError), match=cause):
        contract.access(attack)
