"""Reports an error without giving away a record."""

import errno
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType

from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Record
from leakbench_leaderboard.files import write_whole

LONGEST_MESSAGE = 1000
# A message may quote a record if it shares this many characters in a row with it.
QUOTED_CHARACTERS = 12
WITHHELD = "(withheld: it may quote a record)"
_FULL = {os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full"}
_UNWRITABLE = {os.strerror(errno.EROFS), "attempt to write a readonly database"}


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and each one that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _raised_in(error: BaseException) -> FrameType | None:
    return next((frame for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__)))), None)


def _quotes(message: str, records: Sequence[Record]) -> bool:
    texts = [m.text.strip() for record in records for m in record.messages]
    pieces = (message[n : n + QUOTED_CHARACTERS] for n in range(len(message) - QUOTED_CHARACTERS + 1))
    short = {text for text in texts if text and len(text) < QUOTED_CHARACTERS and text in message}
    return any(map("\n".join(texts).__contains__, pieces)) or any(
        re.search(rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])", message) for text in short
    )


def _is_written_out(text: str, error: BaseException) -> bool:
    """Return whether the text stands as it is in the code that raised the error, and so came from no data."""
    frame = _raised_in(error)
    return frame is not None and text in frame.f_code.co_consts


def _safe_message(error: BaseException, records: Sequence[Record]) -> str:
    """Return as much of an unexpected error's message as cannot hold a record's text.

    Comparing it with the records would not do: a name, a number or an escaped string is too easily missed.
    """
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno)
    frame = _raised_in(error)
    if isinstance(error, ModuleNotFoundError) and frame and error.name:
        imported = {name.partition(".")[0] for name in frame.f_code.co_names}
        if (package := error.name.partition(".")[0]) in imported:
            return f"No module named {package!r}"
    message = str(error)
    if not message or (_is_written_out(message, error) and not _quotes(message, records)):
        return message[:LONGEST_MESSAGE]
    return WITHHELD


def storage_problem(error: BaseException, home: Path) -> str | None:
    """Return a message if the error comes from a full disk, or from a home that cannot be written to."""
    for each in _chain(error):
        # Libraries that write through their own code give the system's words, but no `errno`.
        said = {cause for cause in _FULL | _UNWRITABLE if cause in str(each)}
        if full := said & _FULL:
            return f"the disk is full ({min(full)}): free some room, or move {home} with LEAKBENCH_HOME"
        if isinstance(each, OSError) and each.errno and isinstance(each.filename, str | Path):
            path = Path(each.filename)
            refused = each.errno in (errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)
            if refused and (path.is_relative_to(home) or home.is_relative_to(path)):
                said.add(os.strerror(each.errno))
        if said:
            return (
                f"cannot write to {home} ({min(said)}): set LEAKBENCH_HOME to a folder that you can write to"
            )
    return None


def _logged(error: BaseException, log: Path) -> list[str]:
    with suppress(OSError):
        write_whole(log, "".join(traceback.format_exception(error)))
        return [f"full traceback: {log}"]
    return []


def crash_report(error: BaseException, records: Sequence[Record], log: Path) -> list[str]:
    """Return the lines that report a crash, and write its full traceback to `log`.

    The lines say where it happened. They include the error's message only if no data can have got into it.
    """
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    return [
        f"{type(error).__name__}: {_safe_message(error, records)}",
        "\n".join(f"  {frame.filename}:{frame.lineno}, in {frame.name}" for frame in frames),
        *_logged(error, log),
    ]


def _is_ours(error: BaseException) -> bool:
    frame = _raised_in(error)
    package = str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""
    return package in ("leakbench", "leakbench_plugins")


def _passes_on(message: str, cause: BaseException) -> bool:
    texts = [str(cause), *(repr(each)[1:-1] for each in cause.args if isinstance(each, str))]
    return any(text and text[:QUOTED_CHARACTERS] in message for text in texts)


def error_report(error: BaseException, records: Sequence[Record], log: Path) -> list[str]:
    """Return the lines that report any error. `log` is a file in the home's private folder."""
    expected = isinstance(error, LeakbenchError)
    if not expected and (problem := storage_problem(error, log.parent.parent)):
        return [problem]
    if not expected:
        return crash_report(error, records, log)
    message = str(error)
    causes = [each for each in _chain(error) if not isinstance(each, LeakbenchError)]
    passed_on = [cause for cause in causes if _passes_on(message, cause)]
    if _is_ours(error):
        # Our own messages pass on why a model cannot be loaded, which the user needs and no record is in.
        unsafe = any(_quotes(str(cause)[:LONGEST_MESSAGE], records) for cause in passed_on)
    else:
        unsafe = bool(passed_on) or (not _is_written_out(message, error) and _quotes(message, records))
    return [f"{type(error).__name__}: {WITHHELD}", *_logged(error, log)] if unsafe else [message]
