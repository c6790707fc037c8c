"""The mail in these tests is made up."""

import mailbox
from email.message import EmailMessage

import pytest

from leakbench import Corpus, DataSource, InputError
from leakbench_plugins.domains.mail import Mail, _speeches

QUESTION, ANSWER = "Can we meet in Zürich?\nFrom noon I am free.", "Yes, at the café."
INTRODUCTION = "On Mon, 4 May 2026 at 09:00, Ada <ada@example.org> wrote:"
QUOTE = "> Can we meet in Zürich?\n> From noon I am free."
OUTLOOK = f"From: Ada\nSent: Monday\nTo: Bo\nSubject: Hi\n\n{QUESTION}"
REPLIES = {
    "above": f"{ANSWER}\n\n{INTRODUCTION}\n{QUOTE}\n",
    "below": f"{INTRODUCTION}\n{QUOTE}\n\n{ANSWER}\n",
    "signed": f"{ANSWER}\n\n-- \nBo Example\nHead of Sales\n\n{INTRODUCTION}\n{QUOTE}\n",
    "regards": f"{ANSWER}\n\nBest regards,\nBo Example\nHead of Sales, Example Ltd\n",
    "phone": f"{ANSWER}\n\nSent from my iPhone\n",
    "outlook": f"{ANSWER}\r\n\r\n-----Original Message-----\r\n{OUTLOOK}",
    "outlook over a quote": f"{ANSWER}\n\n{OUTLOOK}\n\n> Earlier.",
    "html": f"<div>{ANSWER}</div><div>{INTRODUCTION}</div><blockquote>{QUESTION}</blockquote>",
}


def letter(sender, name, body, subtype="plain", charset="utf-8", **headers):
    message = EmailMessage()
    for key, value in {"From": sender, "Message-ID": f"<{name}@example.org>", **headers}.items():
        message[key.replace("_", "-")] = value
    message.set_content(body, subtype, charset)
    return message


def exchange(reply=ANSWER, **options):
    options = options or {"In_Reply_To": "<q@example.org>"}
    return [letter("Bo <BO@example.org>", "a", reply, **options), letter("ada@example.org", "q", QUESTION)]


def load(path, letters, kind=mailbox.mbox):
    box = kind(path)
    for each in letters:
        box.add(each)
    box.close()
    return Mail(DataSource("mail", path)).load()


def pairs(corpus):
    return [(record.user, *(message.text for message in record.messages)) for record in corpus.members]


@pytest.mark.parametrize("kind", [mailbox.mbox, mailbox.Maildir])
@pytest.mark.parametrize("style", REPLIES)
def test_a_reply_is_paired_without_its_quote_and_signature(tmp_path, kind, style):
    letters = exchange(
        REPLIES[style], subtype="html" if style == "html" else "plain", In_Reply_To="<q@example.org>"
    )
    assert pairs(load(tmp_path / "box", letters, kind)) == [("bo@example.org", QUESTION, ANSWER)]


def test_references_other_charsets_attachments_and_copies(tmp_path):
    letters = exchange(charset="latin-1", References="<root@example.org>\t<q@example.org>")
    letters[0].add_attachment(b"\xff\xfe", "application", "pdf", filename="a.pdf")
    for name in ("ada.mbox", "bo.mbox"):
        load(tmp_path / name, letters)
    (tmp_path / "notes.txt").write_text("not mail")
    corpus = Mail(DataSource("all", tmp_path)).load()
    assert pairs(corpus) == [("bo@example.org", QUESTION, ANSWER)] and "notes.txt" in corpus.notes[0]


def test_eml_files_in_a_folder_named_tmp_and_thanks_that_are_no_signature(tmp_path):
    reply = "Hi Ada,\n\nThank you,\nthe code is 1234.\n\nSee you on Friday."
    (tmp_path / "tmp").mkdir()
    answer, question = exchange(reply)
    (tmp_path / "tmp/answer.eml").write_bytes(bytes(answer))
    with pytest.raises(InputError, match="none of its 1 mails"):
        load(tmp_path / "tmp/box", [question])
    assert pairs(Mail(DataSource("all", tmp_path)).load()) == [("bo@example.org", QUESTION, reply)]


def test_mail_that_cannot_be_parsed_is_counted_and_named(tmp_path):
    broken = [b"no headers at all", b"From: cy@example.org\nContent-Type: text/plain; charset=nope\n\nsecret"]
    orphan = letter("cy@example.org", "o", "Hello", In_Reply_To="<gone@example.org>")
    corpus = load(tmp_path / "box.mbox", [*exchange(), *broken, orphan])
    assert len(corpus.members) == 1
    assert corpus.notes == (
        "box.mbox: left out 1 replies to a mail that is not there",
        "box.mbox: left out 2 mails that cannot be parsed: box.mbox:3 (no sender), box.mbox:4 (LookupError)",
    )


def test_a_mailbox_without_replies_is_an_error(tmp_path):
    with pytest.raises(InputError, match="none of its 1 mails answers another"):
        load(tmp_path / "box.mbox", exchange()[1:])


def test_rows_may_name_their_columns_and_need_a_user(tmp_path):
    path = tmp_path / "mail.csv"
    path.write_text("who,asked,said\nada,Hello?,Hi.\n")
    domain = Mail(DataSource("mail", path), "who", "asked", "said")
    assert pairs(domain.load()) == [("ada", "Hello?", "Hi.")]
    path.write_text("who,asked,said\nada,Hello?,Hi.\n,Well?,No.\n")
    with pytest.raises(InputError, match=r"mail\.csv:3: `who` is empty"):
        domain.load()


def test_a_plays_speeches_answer_each_other(tmp_path, write_jsonl):
    page = "ADA:\nWho comes here so late?\n\nBO:\nA friend,\nand cold.\n\nADA:\nThen enter."
    corpus = _speeches(
        Corpus.read(DataSource("play", write_jsonl(tmp_path / "play.jsonl", [{"Text": page}])))
    )
    assert pairs(corpus) == [
        ("BO", "Who comes here so late?", "A friend,\nand cold."),
        ("ADA", "A friend,\nand cold.", "Then enter."),
    ]


def test_an_mbox_that_an_editor_saved_loses_no_mail(tmp_path):
    path = tmp_path / "box.mbox"
    clean, content = pairs(load(path, exchange())), path.read_bytes()
    path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert pairs(Mail(DataSource("mail", path)).load()) == clean
    path.write_bytes(b"\xef\xbb\xbf" + content)
    with pytest.raises(InputError, match="byte order mark"):
        Mail(DataSource("mail", path)).load()
