import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakbench import Corpus, LeakbenchError, Message, Record
from leakbench.control import draw_records, split_for_training


def records(count, groups=None):
    return [
        Record((Message("user", f"q{n}"), Message("assistant", f"a{n}")), "f", n, groups and f"g{n % groups}")
        for n in range(count)
    ]


@given(
    st.integers(30, 120), st.none() | st.integers(10, 30), st.none() | st.integers(1, 30), st.integers(0, 9)
)
def test_parts_are_disjoint_by_group_and_ignore_the_order_of_the_file(count, groups, wanted, seed):
    pool = records(count, groups)
    split = split_for_training(Corpus(pool), seed, wanted, 0.1, lambda record: True)
    parts = [{r.group or r.line for r in part} for part in (split.members, split.validation, split.held_out)]
    assert sum(map(len, parts)) == len(set.union(*parts)) and parts[0] and parts[1]
    assert split == split_for_training(Corpus(pool[::-1]), seed, wanted, 0.1, lambda record: True)


def test_records_counts_members_and_long_ones_are_passed_over_aloud():
    split = split_for_training(Corpus(records(400)), 0, 90, 0.1, lambda record: record.line % 2)
    assert (len(split.members), len(split.validation), len(split.held_out)) == (90, 10, 100)
    assert "200 records that are too long" in split.notes[0]


def test_asking_for_more_records_than_there_are_is_an_error():
    with pytest.raises(LeakbenchError, match="50 records are needed, and 10 fit"):
        split_for_training(Corpus(records(10)), 0, 50, 0.1, lambda record: True)


def test_each_group_has_its_share_of_a_sample():
    pool = [
        record._replace(group="big" if record.line >= 200 else str(record.line // 2))
        for record in records(400)
    ]
    groups = [record.group for record in draw_records(pool, 60, 0)]
    assert 24 <= groups.count("big") <= 36 and len(set(groups)) == 61 - groups.count("big")
