"""The quick part of the labelled set on which the audit's error rates are measured."""

import pytest

from scripts.error_rates.auditing import audit_pair
from scripts.error_rates.pairs import PAIRS


@pytest.mark.parametrize("pair", [pair for pair in PAIRS.values() if pair.quick], ids=lambda pair: pair.name)
def test_the_verdict_is_the_proved_label(pair, tmp_path):
    outcome = audit_pair(pair, tmp_path)
    assert outcome.exit_code == (1 if pair.leaks else 0), outcome.log.read_text()
    assert bool(outcome.kinds) is pair.leaks
