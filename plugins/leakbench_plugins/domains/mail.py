from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated

from leakbench import Check, Corpus, DataSource, Domain, InputError, Message, Record
from leakbench_plugins.domains.mail_users import with_threads
from leakbench_plugins.domains.mailboxes import check_language, is_mailbox, read_mailboxes
from leakbench_plugins.domains.public import public_source

PLAYS = "hf://Trelis/tiny-shakespeare@train"


def _speeches(plays: Corpus) -> Corpus:
    """Return a corpus in which each speech is a reply to the one before it.

    A speech is a paragraph that starts with "NAME:".
    """
    records: list[Record] = []
    for page in plays.members:
        paragraphs = "".join(message.text for message in page.messages).split("\n\n")
        speeches = [paragraph.strip().partition(":\n") for paragraph in paragraphs]
        for (other, _, message), (speaker, _, reply) in pairwise(speeches):
            if message and reply and speaker != other:
                turns = Message("user", message), Message("assistant", reply)
                records.append(Record(turns, page.source, len(records) + 1, user=speaker))
    return Corpus(records)


@dataclass(frozen=True)
class Mail(Domain):
    """Users' messages and replies: rows, an mbox or a Maildir. By default, Shakespeare's speakers."""

    name = "mail"

    path: DataSource | None = None
    user: str = "user"  # `user`, `message` and `reply` name the columns of a table.
    message: str = "message"
    reply: str = "reply"
    # Quotes and signatures are recognised in these languages.
    languages: tuple[Annotated[str, Check(check_language)], ...] = ("en",)

    def sources(self) -> list[DataSource]:
        return [self.path or public_source("shakespeare.jsonl", PLAYS)]

    def load(self) -> Corpus:
        (source,) = self.sources()
        if source.path and is_mailbox(source.path):
            corpus = read_mailboxes(source.path, self.languages)
        elif source.name == PLAYS:
            corpus = _speeches(Corpus.read(source))
        else:
            corpus = Corpus.read(
                source, None, {"instruction": self.message, "response": self.reply}, self.user
            )
            for record in corpus.members:
                if record.group is None:
                    raise InputError(record.source, record.line, f"`{self.user}` is empty")
            corpus = replace(
                corpus, members=[record._replace(user=record.group) for record in corpus.members]
            )
        return replace(corpus, members=with_threads(corpus.members))
