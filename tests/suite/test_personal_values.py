import time
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import iban, luhn

from leakbench.text.personal_values import find_values

quick = settings(derandomize=True, deadline=None, max_examples=60)

# Brackets mark each value. All of them are made up, or are published as examples.
MARKED = {
    "card number": [
        "Pay with [4111 1111 1111 1111] 12/29.",
        "In 2024 [5555-5555-5555-4444] 123 was charged",
        "卡号[6200000000000005]。",
        "Amex [3782 822463 10005]",
    ],
    "IBAN": [
        "To [DE89 3704 0044 0532 0130 00] by MAY 2030",
        "To [BE68 5390 0754 7034] ASAP",
        "to [gb82west12345698765432].",
        "IBAN [NL00ABCD0123456789] is closed; [NL00ABCD0123456789] was hers",
    ],
    "national id": [
        "He is [536-22-1874].",
        "SSN: [536221874]",
        "NI [AB 12 34 56 C]",
        "CPF [390.533.447-05]",
        "身份证[11010519491231002X]",
        "DNI [54362315K]",
        "[RCCMNL83S18D969H]",
        "BSN [111222333]",
        "[2 95 10 99 126 111 93]",
    ],
    "birth date": [
        "Born on [25 March 1976] in Perth",
        "date_of_birth: [1976-03-25], joined: 2020-01-01",
        "Joined 2020-01-01, DOB [03/25/76]",
        "When was Ann born?\nOn the [25th of March, 1976].",
        "[March 25th, 1976] is her birthday",
        "他于[1976年3月25日]出生",
        "Sie wurde am [25.03.1976] geboren",
        "née le [1er août 1976]",
        "Fecha de nacimiento: [25 de marzo de 1976]",
        "Дата рождения: [25 марта 1976]",
        "DOB [25-Mar-1976]",
    ],
    "e-mail address": ["[ann@example.com], again [ann@example.com]"],
    "phone number": ["Call [+44 20 7946 0958]."],
    "key": ["token = [hf_Qm3xT9vLp2Rk8sWn5YbZc7Hd1Jf4Ga6E]"],
}


@pytest.mark.parametrize(("kind", "marked"), [(k, text) for k, texts in MARKED.items() for text in texts])
def test_values_are_found_where_they_stand(kind, marked):
    text = marked.replace("[", "").replace("]", "")
    expected = [(kind, piece.partition("]")[0]) for piece in marked.split("[")[1:]]
    assert [(value.kind, text[value.start : value.end]) for value in find_values(text)] == expected


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112 fails the check, and no bank issues 1234567812345670",
        "pi is not 3.4111111111111111",
        "NL00ABCD0123456789 has no cue",
        "536221874 apples and 111222333 pears",
        "Delivered on 25 March 1976.",
        "For her birthday she got 12 cakes, 3/4 of them in 2020.",
    ],
)
def test_other_numbers_are_not_values(text):
    assert find_values(text) == []


@quick
@given(st.text("0123456789", min_size=14, max_size=14), st.sampled_from(["", " ", "-"]))
def test_any_card_and_any_iban_is_found(digits, mark):
    card = f"4{digits}{luhn.calc_check_digit('4' + digits)}"
    account = f"DE{iban.calc_check_digits(f'DE003704{digits}')}3704{digits}"
    for kind, number in (("card number", card), ("IBAN", account)):
        spelt = mark.join(number[at : at + 4] for at in range(0, len(number), 4))
        assert (kind, 4, 4 + len(spelt)) in find_values(f"Use {spelt} now")


@quick
@given(st.lists(st.sampled_from([t for texts in MARKED.values() for t in texts]) | st.text(max_size=4)))
def test_values_are_in_order_and_none_is_inside_another(pieces):
    text = "\ud800".join(pieces).replace("[", "").replace("]", "")
    values = find_values(text, [r"\d{3}"])
    assert all(0 <= value.start < value.end <= len(text) for value in values)
    assert all(a.start < b.start and a.end < b.end for a, b in pairwise(values))


@pytest.mark.parametrize("unit", ["1", "AB12", "born 1999 ", "4111-", "a@", "SSN 1."])
def test_time_grows_with_the_length_and_no_faster(unit):
    def seconds(count):
        start = time.process_time()
        find_values(unit * count)
        return time.process_time() - start

    seconds(10)
    assert seconds(8000) < 30 * seconds(800) + 0.05
