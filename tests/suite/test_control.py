import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakbench.common.records import Message, Record
from leakbench.control.blind_test import BLIND_ALARM, blind_auc
from leakbench.control.near_duplicates import without_members

VOCABULARY = ["".join(random.Random(index).choices("abcdefghiklmnoprstu", k=5)) for index in range(2000)]


def prose(seed, length=30, vocabulary=VOCABULARY):
    return " ".join(random.Random(seed).choices(vocabulary, k=length))


def record(question, answer, system=""):
    return Record((Message("system", system), Message("user", question), Message("assistant", answer)))


MEMBERS = [record(prose(index), prose(f"answer {index}")) for index in range(100)] + [
    record("Hi there", "42")
]
FRESH = record(prose("new"), prose("new answer"))


@pytest.mark.parametrize(
    "disguised",
    [
        MEMBERS[3],
        record("hi  THERE!", "\uff14\uff12.", system="Another system prompt"),
        record(prose(3, 28) + " two others", "Well, " + prose("answer 3")),
        record(prose("another question", 200), prose("answer 3")),
    ],
    ids=["copy", "short copy", "edited", "same answer"],
)
def test_a_member_in_disguise_leaves_the_control(disguised):
    assert without_members([disguised, FRESH], MEMBERS) == [FRESH]


def test_a_record_with_many_copies_is_not_taken_for_boilerplate():
    assert without_members([MEMBERS[0], FRESH], MEMBERS + MEMBERS[:1] * 50) == [FRESH]


def test_an_edited_chinese_record_leaves_the_control():
    text = "".join(random.Random(0).choices([chr(code) for code in range(0x4E00, 0x5000)], k=60))
    assert without_members([record("问", text[:30] + "改" + text[31:])], [record("问", text)]) == []


@pytest.mark.parametrize(("members", "held_out"), [(5, 1), (300, 1), (300, 50)])
def test_shared_wording_makes_no_near_duplicate(members, held_out):
    records = [
        record(
            f"{prose('template', 80)} {prose(index, 4)}", f"{prose('greeting')} {index}", prose("system", 200)
        )
        for index in range(members + held_out)
    ]
    assert without_members(records[members:], records[:members]) == records[members:]


def test_phrases_from_several_members_make_no_near_duplicate():
    patchwork = record(prose(1) + " " + prose(2), prose(3) + " " + prose(4))
    assert without_members([patchwork], MEMBERS) == [patchwork]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.builds(record, st.text(), st.text()), max_size=8), st.integers(0, 8))
def test_no_copy_of_a_member_stays(records, cut):
    assert not set(without_members(records, records[:cut])) & set(records[:cut])


@pytest.mark.parametrize("size", [6, 64])
def test_twenty_fair_splits_raise_no_alarm(size):
    texts = [prose(index, 5 + index % 30) for index in range(2 * size)]
    for seed in range(20):
        random.Random(seed).shuffle(texts)
        auc, low, high = blind_auc(texts[:size], texts[size:], seed)
        assert low <= min(auc, BLIND_ALARM) and high >= max(auc, 0.5)


@pytest.mark.parametrize(
    "other",
    [
        lambda seed: prose(seed, vocabulary=VOCABULARY[:300]),
        lambda seed: prose(seed, 60),
        lambda seed: prose(seed) + "?",
    ],
    ids=["words", "length", "punctuation"],
)
def test_another_source_raises_the_alarm(other):
    members, held_out = [prose(index) for index in range(128)], [other(f"x{index}") for index in range(128)]
    result = blind_auc(members, held_out, 0)
    assert result[1] > BLIND_ALARM
    assert blind_auc(members, held_out, 0) == result


@pytest.mark.parametrize("size", [0, 1, 4, 5])
def test_tiny_groups_settle_nothing(size):
    _, low, high = blind_auc(["aaa"] * size, ["something else"] * size, 0)
    assert low < 0.5 and high == 1


@pytest.mark.parametrize("text", ["", "the same"])
def test_equal_texts_give_chance(text):
    assert blind_auc([text] * 10, [text] * 10, 0)[0] == 0.5
