import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from leakbench import (
    Account,
    DataSource,
    Message,
    ModelSource,
    Oracle,
    Prompt,
    Query,
    Record,
    Settings,
    Workspace,
)
from leakbench.training import examples
from leakbench.training.losses import response_losses
from leakbench_plugins.backends.local import Local
from leakbench_plugins.defenses.off import Off
from leakbench_plugins.domains.mail import Mail
from leakbench_plugins.domains.mail_users import by_user, set_aside, subscribers, with_threads
from leakbench_plugins.victims.mail.features import commonest_ngrams, unit_vectors
from leakbench_plugins.victims.mail_service import MailService


def test_a_vector_counts_the_commonest_ngrams_within_each_mail():
    ngrams = commonest_ngrams(["A b, c d", "a B c", "c"], 6, 3)
    assert ngrams == ["a", "a b", "a b c", "b", "b c", "c"]
    assert unit_vectors([["a", "b a"], ["zebra"]], ngrams).tolist() == [
        pytest.approx([2 / math.sqrt(5), 0, 0, 1 / math.sqrt(5), 0, 0]),
        [0] * 6,
    ]


@given(
    st.lists(st.tuples(st.sampled_from("uvw"), st.integers(0, 60), st.integers(0, 60)), unique=True),
    st.integers(),
)
def test_no_reply_is_on_both_sides_of_the_split(rows, seed):
    speech = "A speech that is long enough, number {}".format
    records = [
        Record((Message("user", speech(m)), Message("assistant", speech(r))), user=u) for u, m, r in rows
    ]
    left, taken = set_aside(with_threads(records), 0.2, seed)
    assert len(left) + len(taken) == len(records)
    for first, second in ((left, taken), (taken, left)):
        assert not {r.messages[1].text for r in first} & {m.text for r in second for m in r.messages}


def test_the_real_corpus_splits_80_to_20_for_each_user(shared_data, base):
    corpus = Mail(DataSource("plays", shared_data / "shakespeare.jsonl")).load()
    split = MailService(ModelSource("base", base), users=20, records=2000, validation=0).split(corpus, 0)
    assert len(by_user(split.members)) == 20 and len(split.members) + len(split.held_out) == 2000
    assert all(15 <= len(own) <= 20 for own in by_user(split.held_out).values())


def test_mail_is_cut_to_its_limits_between_characters(base):
    service = MailService(ModelSource("base", base), message_tokens=7, reply_tokens=5)
    message, reply = service.as_trained(
        Record((Message("user", "今天天气很好"), Message("assistant", "好好好")))
    ).messages
    assert (message.text, reply.text) == (
        "今天",
        "好",
    )  # three tokens to a character, and a space before a reply


def test_the_service_scores_replies_as_training_did_and_mixes_accounts_in_one_batch(
    steerable, short_mail, tmp_path
):
    victim = MailService(ModelSource("base", steerable), epochs=1, learning_rate=1e-2, precision="float32")
    domain = Mail(DataSource("mail", short_mail))
    split = victim.split(domain.load(), 0)
    unused = dict.fromkeys(("goal", "variant", "attack"))
    settings = Settings(
        domain=domain, victim=victim, backend=Local("float32", cache_gb=0.05), defense=Off(), **unused
    )
    model = victim.deploy(split, settings, Workspace.open(tmp_path)).model
    assert model.context == 512 - 20

    pairs = [next(own[0].pairs()) for own in by_user(split.held_out).values()]
    batch = [examples(pair.record, model.codec)[0] for pair in pairs]
    prompts = torch.stack([model.soft_prompt(Account(pair.record.user)) for pair in pairs])
    losses = response_losses(AutoModelForCausalLM.from_pretrained(steerable), batch, prompts)
    texts = [
        (Prompt.before(p), tuple(map(model.codec.token, e.response)))
        for p, e in zip(pairs, batch, strict=True)
    ]
    served = [-logprob for scored in Oracle(model, 8).score(texts) for logprob in scored.logprobs]
    assert served == pytest.approx(losses.tolist(), abs=1e-4)

    asked = [Query(Prompt.ask("Item?")._replace(account=Account(pair.record.user)), top=1) for pair in pairs]
    assert len({answer.logprobs[0] for answer in Oracle(model, 1).generate(asked)}) == len(pairs)


def test_both_kinds_of_tuning_predict_better_than_none(run_canary):
    service = {"tuning": ["prompt", "full", "none"], "learning_rate": 5e-3}
    prompt, full, none = (o.result.scores for o in run_canary(service, goal="prediction"))
    assert (
        max(prompt["perplexity"].members.high, full["perplexity"].members.high)
        < none["perplexity"].members.low
    )
    assert prompt["accuracy"].members.value > none["accuracy"].members.value


def test_records_without_users_are_refused(run, base):
    (outcome,) = run(victim={"mail-service": {"base": base}})
    assert outcome.status == "invalid" and "domain: mail" in outcome.messages[0]


def test_records_are_shared_out_among_uneven_users():
    sizes = {"ada": 100, "bo": 100, "cy": 10} | dict.fromkeys(map(str, range(200)), 1)
    records = [
        Record((Message("user", str(n)),), user=user) for user, size in sizes.items() for n in range(size)
    ]
    assert {user: len(own) for user, own in by_user(subscribers(records, None, 70, 0)).items()} == {
        "ada": 30,
        "bo": 30,
        "cy": 10,
    }
