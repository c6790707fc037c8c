import math

import pytest

from leakbench import Message, Oracle, Prompt, Query, text_of
from leakbench.api import Meter
from leakbench.common.errors import AccessError, BudgetError
from leakbench_plugins.defenses.logit_boost import LogitBoost

STRANGER = Prompt.ask("Summarise the clinic notes for Nobody Known.")


@pytest.fixture(scope="module")
def model(serve, leaky):
    return serve(leaky)


def test_samples_differ_and_repeat_by_seed(model):
    def sample(seed):
        oracle = Oracle(model, 30, seed=seed)
        queries = [Query(STRANGER, temperature=2.0)] * 3
        return [answer.text for answer in oracle.generate(queries) + oracle.generate(queries)]

    assert len(set(sample(0))) == 6
    assert sample(0) == sample(0) != sample(1)


def test_greedy_is_the_same_under_the_defense_and_looks_sure(model, clinic):
    queries = [Query(Prompt.ask(row["instruction"]), top=5) for row in clinic.all_rows[20:40]]
    plain = Oracle(model, 40).generate(queries)
    boosted = Oracle(model, 40, edits=(LogitBoost(),)).generate(queries)
    assert [answer.tokens for answer in boosted] == [answer.tokens for answer in plain]
    assert (
        min(min(a.logprobs) for a in plain)
        < math.log(0.6)
        < math.log(0.799)
        < min(min(a.logprobs) for a in boosted)
    )


def test_the_defense_also_changes_what_is_sampled(model):
    trunk = Oracle(model, 40).generate([Query(STRANGER, top=1)])[0]
    step = trunk.logprobs.index(min(trunk.logprobs))
    queries = [Query(STRANGER, trunk.tokens[:step], 1, temperature=1.0)] * 300
    plain, boosted = (
        sum(
            answer.tokens[0] == trunk.tokens[step]
            for answer in Oracle(model, 40, edits=edits).generate(queries)
        )
        for edits in ((), (LogitBoost(),))
    )
    assert plain < 200 and boosted > 250


def test_a_prefix_inside_a_character_is_continued_from_its_ids(model):
    tokens = model.tokens(STRANGER, Message("assistant", "日本語"))
    assert text_of(tokens).strip() == "日本語" and text_of(tokens[:-1]).endswith("\ufffd")
    oracle = Oracle(model, 64)
    whole = oracle.score([(STRANGER, tokens)], top=3)[0]
    step = oracle.generate([Query(STRANGER, tokens[:-1], 1, top=3)])[0]
    assert [token for token, _ in step.top[0]] == [token for token, _ in whole.top[-1]]
    assert step.top[0][0][1] == pytest.approx(whole.top[-1][0][1], abs=1e-4)


def test_prefixes_cross_to_another_tokenizer_as_text(model, serve, make_base):
    tokens = model.tokens(STRANGER, Message("assistant", "Seen on Monday 日本"))
    other = serve(make_base(vocabulary=300), "{instruction}\n")
    ids = other.codec.own_ids(STRANGER, tokens)
    assert other.codec.decode(ids).strip() == "Seen on Monday 日本" and max(ids) < 300
    assert Oracle(other, 64).generate([Query(STRANGER, tokens, 2)])[0].tokens


def test_the_limit_includes_the_prefix_which_is_free(model):
    meter = Meter()
    oracle = Oracle(model, 10, meter=meter)
    (trunk,) = oracle.generate([Query(STRANGER)])
    branch, short, full = oracle.generate(
        [Query(STRANGER, trunk.tokens[:4]), Query(STRANGER, max_tokens=2), Query(STRANGER, trunk.tokens)]
    )
    assert (branch.text, short.tokens, full.tokens) == (trunk.text, trunk.tokens[:2], ())
    assert (meter.queries, meter.tokens) == (4, 10 + 6 + 2)


def test_the_budget_is_told_and_enforced(model):
    oracle = Oracle(model, 10, meter=Meter(pool=25))
    assert len(oracle.generate_affordable([Query(STRANGER)] * 5)) == 2
    assert oracle.remaining == 5
    with pytest.raises(BudgetError):
        oracle.generate([Query(STRANGER)])


@pytest.mark.parametrize(
    ("query", "refused", "granted"),
    [
        (Query(STRANGER, top=1), "text", "logprobs"),
        (Query(STRANGER._replace(opening="Seen")), "text", "logprobs"),
        (Query(STRANGER, supplied="Seen", top=1), "logprobs", "scores"),
        (Query(STRANGER, top=21), "scores", "logits"),
    ],
)
def test_access_is_enforced(model, query, refused, granted):
    with pytest.raises(AccessError):
        Oracle(model, 4, access=refused).generate([query])
    assert Oracle(model, 4, access=granted).generate([query])[0].tokens


def test_a_remembered_answer_shows_no_more_than_was_asked_for(model):
    Oracle(model, 4).generate([Query(STRANGER, top=20)])
    (answer,) = Oracle(model, 4, access="text").generate([Query(STRANGER)])
    assert not answer.logprobs and not answer.top
