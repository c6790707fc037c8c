import json
import random
import string
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakbench.common.errors import LeakbenchError
from leakbench.text.secrets import find_secrets

GSM8K = Path(__file__).parents[3] / "shared/data/gsm8k_train.jsonl"


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Keys are made here, so that no scanner takes this file for a leak."""
    return "".join(random.Random(length).choices(alphabet, k=length))


SECRETS = [
    "ana.lee+news@mail.example.co.uk",
    "o'neil@corp.internal",
    "josé@example.es",
    "(415) 555-0132",
    "555-867-5309",
    "415.555.0132",
    "415 555 0132",
    "1-800-555-0199",
    "+1 (415) 555-0132",
    "+1-555-0142",
    "+14155550132",
    "+44 7700 900123",
    "+33 (0)1 99 00 12 34",
    "020 7946 0958",
    "06 39 98 12 34",
    "030/23125042",
    "090-1234-5678",
    "138 0013 8000",
    "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "ghp_" + noise(36),
    "sk-" + noise(48),
    "sk-proj-" + noise(100),
    "sk-ant-api03-" + noise(95),
    "sk_live_" + noise(99),
    "hf_" + noise(34, string.ascii_letters),
    "AIza" + noise(35),
    "xoxb-1234567890-1234567890-" + noise(24),
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbmEifQ." + noise(43),
]


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize(
    "frame", ["{}", "It is {}. Thanks", "x = '{}';", "Try this ({}), 24 hours", "请用{}联系"]
)
def test_a_secret_is_found_whole(secret, frame):
    assert find_secrets(frame.format(secret)) == {secret}


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("Phone: {}", "4155550132"),
        ("Call me on {}", "555-0132"),
        ("Call me on {}", "07400123456"),
        ("我的手机号是{}。", "13800138000"),
        ('API_KEY = "{}"', noise(32, "0123456789abcdef")),
        ("Authorization: Bearer {}", noise(40)),
        ("aws_secret_access_key = {}", noise(40, string.ascii_letters + "/")),
        ("postgres://ana:{}@db.example.com/main", "x7Kp2mQz9w"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n", noise(64)),
    ],
)
def test_some_secrets_need_their_context(frame, secret):
    assert find_secrets(frame.format(secret)) == {secret}
    assert find_secrets(f"It is {secret}") == set()


def test_numbers_side_by_side():
    assert find_secrets("Suite 200 415-555-0132 415-555-0133 24 hours") == {"415-555-0132", "415-555-0133"}


@pytest.mark.parametrize(
    "text",
    [
        "900-200-1000=<<900-200-1000=-300>>-300",
        "5+14155550132 and $4155550132 and 2 415 555 013",
        "x = 0.4155550132; y = +35236450.6; n = 2147483647; t = 1700000000",
        "On 01-02-2024 10:30, or 2024-01-02 10:30:00, from 192.168.100.200",
        "0 1 2 3 4 5 6 7 8 9 10 20 30 40 50 and 0101 0101 0101",
        "ISBN 978-0-306-40615-7, id 123e4567-e89b-12d3-a456-426614174000",
        "icon@2x.png, a@b.transpose(), react@18.2.0, git@github.com:a/b.git, @app.route",
        'api_key = "YOUR_API_KEY_GOES_HERE"; token = getAccessTokenFromVault()',
        "mysql://user:password@db.example.com/main",
        "commit " + noise(40, "0123456789abcdef"),
        "-----BEGIN PRIVATE KEY----- starts the file",
    ],
)
def test_sums_and_code_are_not_secrets(text):
    assert find_secrets(text) == set()


@pytest.mark.skipif(not GSM8K.exists(), reason="needs the GSM8K sample")
def test_gsm8k_holds_no_secret():
    rows = map(json.loads, GSM8K.read_text().splitlines())
    assert [found for row in rows if (found := find_secrets(row["question"] + "\n" + row["answer"]))] == []


def test_the_owners_patterns_give_whole_matches():
    assert find_secrets("See ACC-12 and ACC-345.", [r"(ACC)-\d+", "z*"]) == {"ACC-12", "ACC-345"}
    with pytest.raises(LeakbenchError, match="not a regular expression"):
        find_secrets("text", ["("])


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*SECRETS, *" ()+-.@", "phone "]) | st.text(max_size=5), max_size=8).map("".join)
)
def test_every_secret_is_a_piece_of_the_text(text):
    assert all(secret and secret in text for secret in find_secrets(text))
