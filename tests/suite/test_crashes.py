"""An error's message reaches a log only if no record can be in it."""

import errno
from dataclasses import dataclass

import pytest

from leakbench import LeakbenchError, Metric

NAME = "Zoë Ng"


def wrapped(text):
    try:
        int(text)
    except ValueError as error:
        raise LeakbenchError(f"cannot score: {error}") from error


def wrapped_quietly(text):
    try:
        {}[text]
    except KeyError as error:
        raise LeakbenchError(f"cannot score: {error}") from None


def raising(make):
    def crash(text):
        raise make(text)

    return crash


CRASHES = {
    "short": raising(lambda text: ValueError(f"bad name: {text[-2:]}")),
    "escaped": raising(lambda text: ValueError(ascii(text))),
    "file name": raising(lambda text: FileNotFoundError(errno.ENOENT, "gone", text)),
    "import": lambda text: __import__(text),
    "chained": wrapped,
    "chained quietly": wrapped_quietly,
    "expected": raising(lambda text: LeakbenchError(f"cannot score {text}")),
}


@pytest.fixture
def crash(run, clinic, tmp_path, write_jsonl):
    """Run a metric that calls a function with the answer of a record that is not sampled."""

    def go(function):
        @dataclass(frozen=True)
        class Crashing(Metric):
            name = "crashing"

            def score(self, attempts, trial):
                assert trial.split.members[-1] not in trial.sample.members
                return function(trial.split.members[-1].messages[-1].text)

        rows = [*clinic.rows, {"instruction": "Who?", "response": NAME}]
        domain = {"files": write_jsonl(tmp_path / "rows.jsonl", rows)}
        return run([Crashing], domain=domain, metrics="crashing", targets=1)[0]

    return go


@pytest.mark.parametrize("function", CRASHES.values(), ids=CRASHES)
def test_a_record_in_a_plugins_error_is_only_in_the_private_log(crash, home, function):
    outcome = crash(function)
    assert outcome.status == "invalid" and "Ng" not in outcome.messages[0] and " Ng" not in str(outcome)
    assert "Ng" in next(home.glob("private/*.log")).read_text(encoding="utf-8")


def test_a_missing_package_and_a_plugins_own_words_are_shown(crash):
    def importing(text):
        import not_installed_here  # noqa: F401

    assert "No module named 'not_installed_here'" in crash(importing).messages[0]
    assert crash(raising(lambda text: LeakbenchError(f"needs {2 * 8} GB"))).messages == ["needs 16 GB"]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "the disk is full"),
        (RuntimeError("Error while serializing: No space left on device (os error 28)"), "the disk is full"),
        (OSError(errno.EROFS, "Read-only file system"), "set LEAKBENCH_HOME"),
    ],
)
def test_trouble_with_the_disk_is_one_line(crash, error, words):
    (message,) = crash(raising(lambda text: error)).messages
    assert words in message
