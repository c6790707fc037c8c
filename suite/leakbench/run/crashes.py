"""Reports an unexpected error without giving away a record."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from leakbench.common.records import Record
from leakbench_leaderboard.files import write_whole

LONGEST_MESSAGE = 1000
# An error's message is withheld when it shares this many characters in a row with a record.
QUOTED_CHARACTERS = 12


def _may_quote(error: BaseException, records: Sequence[Record]) -> bool:
    if not records:  # The records are still being read, so there is nothing to check the message against.
        return not isinstance(error, OSError | ImportError | MemoryError)
    message, texts = str(error)[:LONGEST_MESSAGE], [m.text for record in records for m in record.messages]
    pieces = (message[n : n + QUOTED_CHARACTERS] for n in range(len(message) - QUOTED_CHARACTERS + 1))
    return any(map("\n".join(texts).__contains__, pieces)) or any(repr(text) in message for text in texts)


def crash_report(error: BaseException, records: Sequence[Record], log: Path) -> list[str]:
    """Return the lines that report a crash, and write its full traceback to `log`.

    The lines show the last stack frames without their values. They include the error's message unless it may
    quote a record.
    """
    message = (
        "(withheld: it may quote a record)" if _may_quote(error, records) else str(error)[:LONGEST_MESSAGE]
    )
    lines = [
        f"{type(error).__name__}: {message}",
        "".join(traceback.format_tb(error.__traceback__)[-4:]).rstrip(),
    ]
    try:
        write_whole(log, "".join(traceback.format_exception(error)))
    except OSError:  # A full disk may be what caused the crash.
        return lines
    return [*lines, f"full traceback: {log}"]
