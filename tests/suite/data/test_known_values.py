import csv
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leakbench.common.errors import InputError
from leakbench.data.known_values import read_known_values


@pytest.fixture
def known(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_text(content)
        return read_known_values(tmp_path / name)

    return write_and_read


ROW = {"id": 7, "name": "Ann Berg", "phones": ["555 1", "555 2"], "vip": True, "fax": None}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps([ROW])),
        ("a.jsonl", json.dumps(ROW)),
        ("a.json", json.dumps({"customers": [ROW]})),
        ("a.csv", "Customer ID;First name;lastName;phones;vip\n7;Ann;Berg;['555 1', '555 2'];TRUE\n;;;;\n"),
        ("a.csv", "Our customers\nuser_id,full_name,phones,phones\n7, Ann Berg ,555 1,555 2\n"),
        ("a.txt", 'id\tname\tsurname\tphones\n7\tAnn\tBerg\t["555 1", "555 2"]\n'),
    ],
    ids=range(6),
)
def test_one_subject_in_every_form(known, name, content):
    (subject,) = known(name, content)
    assert (subject.id, subject.name) == ("7", "Ann Berg")
    assert subject.values[:2] == (("Ann Berg", "name"), ("555 1", "phones"))
    assert [value.text for value in subject.values[2:]] == ["555 2"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Ann PRIVATE,asthma\nBo PRIVATE,flu\n"),
        ("a.csv", "xPRIVATE,address\nyPRIVATE,card\n"),
        ("a.csv", "PRIVATE,name,19 Elm Road\nPRIVATE,name,2 Oak Road\n"),
        ("a.csv", "PRIVATE@example.com\nbo@example.com\n"),
        ("a.txt", "Ann PRIVATE\nBo PRIVATE\n"),
        ("a.json", '{"Ann PRIVATE": "asthma"}'),
        ("a.csv", "id,vip\nPRIVATE,true\n"),
        ("a.csv", ""),
        ("a.csv", "Contact,,Details\nid,name,address\n1,PRIVATE,x\n"),
    ],
    ids=range(9),
)
def test_a_file_with_no_header_or_no_value_is_refused_unquoted(known, name, content):
    with pytest.raises(InputError, match=r"not like a header|no values") as error:
        known(name, content)
    assert "PRIVATE" not in str(error.value)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=[*HealthCheck])
@given(st.lists(st.text('xy1 ,;"\n猫').map(lambda text: f"v{text}w"), min_size=1, max_size=4))
def test_every_cell_is_a_value(tmp_path, cells):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "allergy"), *enumerate(cells)])
    subjects = read_known_values(tmp_path / "a.csv")
    assert [subject.values for subject in subjects] == [((cell, "allergy"),) for cell in cells]
