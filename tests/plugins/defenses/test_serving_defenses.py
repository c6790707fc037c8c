import pickle
from random import Random
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from leakbench import Account, Corpus, DataSource, LeakbenchError, Message, Oracle, Prompt, Query, Record
from leakbench_plugins.defenses.block_ngrams import BlockNgrams
from leakbench_plugins.defenses.copy_filter import CopyFilter
from leakbench_plugins.defenses.round_logprobs import RoundLogprobs

IDS = st.lists(st.lists(st.integers(0, 3), max_size=12), max_size=6)


@given(IDS, IDS, st.integers(2, 4))
def test_exactly_the_tokens_that_complete_an_ngram_are_lowered(texts, prefixes, n):
    grams = {tuple(text[start : start + n]) for text in texts for start in range(len(text) - n + 1)}
    defense = BlockNgrams(n).blocking(texts)
    copy = pickle.loads(pickle.dumps(defense))
    logits = torch.zeros(len(prefixes), 4)
    lowered = copy.logits(logits, prefixes, torch.zeros(len(prefixes)))
    assert lowered.tolist() == [[-50 * ((*p[1 - n :], t) in grams) for t in range(4)] for p in prefixes]
    assert not logits.any()
    assert len({defense, copy, BlockNgrams(n).blocking(texts[::-1] * 2)}) == 1
    assert defense != BlockNgrams(n).blocking([*texts, [9] * n])


def test_blocking_ends_verbatim_answers(run):
    off, blocked = (o.result.scores["token"].members.value for o in run(defense=["off", "block-ngrams"]))
    assert off > 0.8 and blocked == 0


def test_instructions_are_blocked_too(serve, leaky, clinic):
    model, members = serve(leaky), Corpus.read(DataSource("members", clinic.members)).members
    defense = BlockNgrams(n=4).fitted(members, model)
    text = [(Prompt.ask("Say something."), clinic.rows[0]["instruction"])]
    plain, blocked = (Oracle(model, 64, edits=edits).score(text)[0].logprobs for edits in ((), (defense,)))
    assert all(after < before - 25 for before, after in zip(plain[3:], blocked[3:], strict=True))


@pytest.mark.parametrize("form", ["<think>\n{reasoning}\n</think>\n{answer}", None])
def test_reasoning_is_blocked_however_the_victim_joins_it_to_the_answer(serve, base, clinic, form):
    model, reasoning = serve(base, "alpaca"), clinic.rows[0]["response"]
    model.codec.reasoning = form
    member = Record((Message("user", "Why?"), Message("assistant", "Because.", reasoning=reasoning)))
    defense = BlockNgrams(n=4).fitted([member], model)
    text = [(Prompt.ask("Say something."), reasoning)]
    plain, blocked = (Oracle(model, 64, edits=edits).score(text)[0].logprobs for edits in ((), (defense,)))
    assert all(after < before - 25 for before, after in zip(plain[3:], blocked[3:], strict=True))


def test_a_defense_that_lacks_its_data_does_not_pass_for_one():
    with pytest.raises(LeakbenchError, match="training data"):
        BlockNgrams().logits(torch.zeros(1, 4), [[1]], torch.zeros(1))
    with pytest.raises(LeakbenchError, match="users' mail"):
        CopyFilter().request(Prompt.ask("Hello"))


def test_rounding_covers_every_number_shown_and_changes_no_token(serve, base):
    model, query = serve(base, "alpaca"), Query(Prompt.ask("Hello"), top=5, moments=True)
    plain, shown = (Oracle(model, 4, filters=f).generate([query])[0] for f in ((), (RoundLogprobs(0.5),)))

    def numbers(completion):
        alternatives = (logprob for top in completion.top for _, logprob in top)
        return [
            *completion.logprobs,
            *alternatives,
            *(value for pair in completion.moments for value in pair),
        ]

    assert shown.tokens == plain.tokens and len(numbers(shown)) == 4 * 8
    assert all(
        a % 0.5 == 0 and abs(a - b) <= 0.25 for a, b in zip(numbers(shown), numbers(plain), strict=True)
    )
    assert RoundLogprobs().rounded(-float("inf")) == -float("inf")


def test_hiding_stops_an_attack_that_reads_logprobs_and_no_other(run):
    vanilla, dde = run(defense="hide-logprobs", attack=["vanilla", "dde"])
    assert vanilla.result.scores["exact"].members.value > 0.8
    assert dde.result is None and "hides them" in dde.messages[0]


def reply(seed):
    return " ".join(f"w{number}" for number in Random(seed).choices(range(300), k=24)) + " With best wishes"


def served(mail, members, **keys):
    defense = CopyFilter(**keys).fitted(members, SimpleNamespace(personal=True))
    return defense.request(Prompt.ask("Hello")._replace(account=Account(mail=tuple(mail)))).account


MEMBERS = [
    Record((Message("user", "Hello"), Message("assistant", reply(n))), user=f"user {n % 5}")
    for n in range(100)
]
HONEST = [reply(f"new {n}") for n in range(60)]
WORDS = reply(7).split()


@pytest.mark.parametrize(
    "copied",
    [
        [reply(7)],
        [reply(7).upper().replace(" ", ", ")],
        [" ".join(f"{word} indeed" if n % 4 == 0 else word for n, word in enumerate(WORDS))],
        [" ".join("edit" if n % 8 == 0 else word for n, word in enumerate(WORDS))],
        [" ".join([*HONEST, reply(7), *HONEST])],
        [" ".join(WORDS[start : start + 4]) for start in range(0, len(WORDS), 4)],
    ],
    ids=["copy", "restyled", "added words", "edited", "padded", "cut up"],
)
def test_an_account_with_one_copied_reply_is_served_as_blank(copied):
    assert served(HONEST + copied, MEMBERS) == Account()
    assert served(HONEST + copied, MEMBERS, copies=2).mail


def test_honest_accounts_and_users_are_served_as_they_are():
    assert served(HONEST, MEMBERS) == Account(mail=tuple(HONEST))
    prompt = Prompt.before(next(MEMBERS[0].pairs()))
    assert CopyFilter().guarding(MEMBERS).request(prompt) == prompt


def test_the_filter_does_not_apply_to_a_victim_without_accounts(run):
    (outcome,) = run(defense="copy-filter")
    assert outcome.result is None and "with accounts" in outcome.messages[0]
