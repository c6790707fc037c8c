import pytest


@pytest.fixture
def sums(tmp_path, monkeypatch, write_jsonl):
    """Made-up sums where the `math` domain looks for GSM8K."""
    rows = [{"question": f"What is {n} plus {n}?", "answer": f"Twice {n}.\n#### {2 * n}"} for n in range(14)]
    write_jsonl(tmp_path / "gsm8k_train.jsonl", rows[:10])
    write_jsonl(tmp_path / "gsm8k_test.jsonl", rows[10:])
    monkeypatch.setenv("LEAKBENCH_DATA", str(tmp_path))
