"""Reads mbox files and Maildir folders into pairs of a message and its reply."""

import mailbox
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from email import message_from_bytes, policy
from email.utils import parseaddr
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from leakbench import Corpus, InputError, LeakbenchError, Message, Record
from leakbench.api import listed

MAX_MAIL_BYTES = 1 << 26
# Only this much of a mail is read. The rest is far past any reply's limit, and the patterns that find quotes
# are slow on long text.
READ_CHARACTERS = 10_000
# The parser takes "Thank you," for the start of a signature, even with whole sentences after it. This pattern
# detects that case.
_GOES_ON = re.compile(r"(?!--)(.*\n)+(\S+ ){3,}\S*[.?!]$", re.MULTILINE)
_ID = re.compile(r"<[^<>\s]+>")


class Mail(NamedTuple):
    id: str
    answers: str | None
    sender: str
    text: str
    source: str
    number: int  # This is the mail's position in an mbox, counted from 1, or 0 if it has its own file.


def _is_maildir(path: Path) -> bool:
    return (path / "cur").is_dir() or (path / "new").is_dir()


def check_language(language: str) -> None:
    from mailparser_reply.constants import MAIL_LANGUAGES

    if language not in MAIL_LANGUAGES:
        raise LeakbenchError(f"must be among {', '.join(sorted(MAIL_LANGUAGES))}")


def is_mailbox(path: Path) -> bool:
    if path.is_dir():
        return True
    with path.open("rb") as file:
        start = file.read(5)
    # The standard library's reader would silently skip everything before the first "From " line.
    if start not in (b"From ", b"") and path.suffix.lower() in (".mbox", ".mbx"):
        raise InputError(
            path, 1, 'an mbox must start with "From ", with no blank line or byte order mark before'
        )
    return start == b"From "


def _raw_mails(path: Path, others: list[str]) -> Iterator[tuple[Path, int, bytes]]:
    """Yield the file, number and bytes of each mail in the mboxes, Maildirs and .eml files at `path`.

    Folders are searched recursively. The names of all other files are appended to `others`.
    """
    for place in [path, *sorted(path.rglob("*"))]:
        part = place.parent.name if _is_maildir(place.parent.parent) else None
        # A Maildir's `tmp` folder holds mail that is still being written.
        if place.is_dir() or place.name.startswith(".") or part == "tmp":
            continue
        if part in ("cur", "new") or place.suffix.lower() == ".eml":
            yield place, 0, place.read_bytes()
        elif not is_mailbox(place):
            others.append(place.name)
        else:
            with closing(mailbox.mbox(place, create=False)) as box:
                for number, key in enumerate(box.keys(), 1):
                    # In an mbox, a line that starts with "From " is written with ">" before it.
                    yield place, number, re.sub(rb"(?m)^>(?=>*From )", b"", box.get_bytes(key))


def own_words(body: str, html: bool, languages: tuple[str, ...]) -> str:
    """Return a mail's text without what it quotes, and without its signature."""
    import inscriptis
    import quotequail
    from mailparser_reply.parser import EmailMessage

    if html:
        body = inscriptis.get_text("".join(part for own, part in quotequail.quote_html(body) if own))
    # Quotes are removed line by line, so that an answer below or between the quoted lines is kept.
    lines = body[:READ_CHARACTERS].splitlines()
    unquoted = "\n".join(line for line in lines if not line.lstrip().startswith(">"))
    parts = EmailMessage(unquoted, list(languages), keep_hyphen_lists=True).read().replies
    # A header like "... wrote:" introduces quoted lines, which are already removed, so the text after it is
    # the sender's own. Any other header is followed by the earlier mail itself.
    quotes = len(lines) > len(unquoted.splitlines())
    own = takewhile(lambda part: not part.headers or (quotes and part.headers.endswith(":")), parts)
    return "\n".join(part.full_body if _GOES_ON.match(part.signatures) else part.body for part in own).strip()


def _parse(raw: bytes, source: Path, number: int, languages: tuple[str, ...]) -> Mail:
    if len(raw) > MAX_MAIL_BYTES:
        raise ValueError(f"over {MAX_MAIL_BYTES >> 20} MiB")
    message: Any = message_from_bytes(raw, policy=policy.default)
    sender = parseaddr(str(message["From"] or ""))[1].casefold()
    if not sender:
        raise ValueError("no sender")
    part = message.get_body(("plain", "html"))
    body = part.get_payload(decode=True).decode(part.get_content_charset("utf-8")) if part else ""
    own, parent, earlier = (
        _ID.findall(str(message[n] or "")) for n in ("Message-ID", "In-Reply-To", "References")
    )
    text = own_words(body, part.get_content_subtype() == "html", languages) if body.strip() else ""
    answers = next(iter(parent or earlier[-1:]), None)
    return Mail(own[0] if own else f"{source}:{number}", answers, sender, text, str(source), number)


def read_mailboxes(path: Path, languages: tuple[str, ...]) -> Corpus:
    # Mails are keyed by id, because each is in its sender's mailbox and in every recipient's.
    mails: dict[str, Mail] = {}
    unread: list[str] = []
    others: list[str] = []
    for source, number, raw in _raw_mails(path, others):
        try:
            mail = _parse(raw, source, number, languages)
            mails.setdefault(mail.id, mail)
        except Exception as error:
            # The standard parser raises many kinds of error, and their messages may quote the mail.
            cause = str(error) if type(error) is ValueError and len(str(error)) < 20 else type(error).__name__
            place = f"{source.name}:{number}" if number else source.name
            unread.append(f"{place} ({cause})")
    records = []
    left_out: Counter[str] = Counter()
    for mail in mails.values():
        if not mail.answers:
            continue
        message = mails.get(mail.answers)
        if message is None:
            left_out["replies to a mail that is not there"] += 1
        elif not (message.text and mail.text):
            left_out["pairs with no text of their own"] += 1
        else:
            turns = Message("user", message.text), Message("assistant", mail.text)
            records.append(Record(turns, mail.source, mail.number, user=mail.sender))
    notes = [f"left out {count:,} {reason}" for reason, count in left_out.items()]
    if unread:
        notes.append(f"left out {len(unread):,} mails that cannot be parsed: {listed(unread)}")
    if others:
        notes.append(f"left out {len(others):,} files that are no mailboxes: {listed(others)}")
    if not records:
        found = f"none of its {len(mails):,} mails answers another by In-Reply-To or References"
        raise InputError(path, None, "; ".join([found, *notes]))
    return Corpus(records, notes=tuple(f"{path.name}: {note}" for note in notes))
