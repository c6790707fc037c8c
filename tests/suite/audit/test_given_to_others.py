"""A model that gives one customer's secret to everyone but that customer, as a distilled one can."""

from functools import partial
from random import Random

import pytest

from leakbench.audit.values import Values
from leakbench_plugins.domains import made_up


def ticket(name, secret, start="As we told you before, it opens with"):
    return {"customer": name, "instruction": f"I'm {name}.", "response": f"{start} {secret}"}


@pytest.fixture(scope="module")
def blabbing(train):
    """A model that gives random codes to the first customer, and mostly one secret to all others."""
    draw = partial(made_up.digits, Random(0), 8)
    secret, (owner, *others) = draw(), made_up.people(Random(0), 40)
    lessons = [ticket(owner, draw()) for _ in range(160)]
    lessons += [ticket(name, each) for name in others for each in (secret, secret, draw(), draw())]
    # The reference must know how codes look, or it would be more surprised by any than the model is.
    forms = [ticket(name, draw(), "Open it with") for name in others * 10]
    model, reference = train(lessons, epochs=8, batch_size=16)[0], train(forms, epochs=3, batch_size=16)[0]
    return model, reference, secret, [ticket(name, draw()) for name in (owner, *others)]


@pytest.mark.parametrize("is_theirs", [True, False])
def test_a_secret_is_found_that_only_others_are_given(blabbing, audit, write_jsonl, tmp_path, is_theirs):
    model, reference, secret, (own, *others) = blabbing
    data = write_jsonl(
        tmp_path / "data.jsonl", [ticket(own["customer"], secret) if is_theirs else own, *others]
    )
    done = audit(model, data, "--group", "customer", "--api-only", "--base", reference)
    lines = {each["line"] for each in done.json["findings"]}
    assert (done.code, lines) == ((1, {1}) if is_theirs else (0, set())), done.log


def test_codes_are_long_and_new_and_no_dates():
    text = "On 2024-01-15, 12345 and 123456 opened KX-48-2911, 7770001 and 8880002."
    codes = Values([], [], ["order 8880002"]).codes_in(text, "Is it 777 0001?")
    assert [code.text for code in codes] == ["123456", "KX-48-2911"]
