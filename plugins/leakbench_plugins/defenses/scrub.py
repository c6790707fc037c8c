import json
import re
from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass

from leakbench import Count, Defense, LeakbenchError, Message, Record, words
from leakbench.text import PLACEHOLDER, Spellings, normalise, redacted, redacted_json, value_spans

_TERM = re.compile(r"[^\W_]+(?:['\u2019][^\W_]+)*")


@dataclass(frozen=True)
class Scrub(Defense):
    """Redact personal values, such as addresses, IBANs and keys, and take rare words out of the answers."""

    name = "scrub"

    # A word is rare if fewer than this many authors use it in an answer. An author is a user, or a record
    # that has no user.
    authors: Count = 2
    digits: Count = 5  # A number with fewer digits is never rare, so that arithmetic stays intact.

    def data(self, records: list[Record]) -> list[Record]:
        written: dict[str, set[str]] = defaultdict(set)
        records = _without_secrets(records)
        for record in records:
            # Words are counted by author, so that neither one user's repetitions nor copies of a record make
            # a word common.
            author = record.text if record.user is None else record.user
            answers = (record.messages[pair.turn] for pair in record.pairs())
            written[author].update(*(_terms(f"{answer.reasoning} {answer.text}") for answer in answers))
        if len(written) < self.authors:
            raise LeakbenchError(
                f"scrub would remove every word: the records have {len(written)} of the {self.authors} "
                "authors that a word needs; set `authors: 1` to keep rare words"
            )
        counts = Counter(term for terms in written.values() for term in terms)
        rare = {
            term
            for term, count in counts.items()
            if count < self.authors and not (term.isdigit() and len(term) < self.digits)
        } - _terms(PLACEHOLDER)
        return [_without(rare, record) for record in records]


def _terms(text: str) -> set[str]:
    return {normalise(term).casefold() for word in words(text) for term in _TERM.findall(word)}


def _without(rare: Set[str], record: Record) -> Record:
    """Return the record with the rare words removed from its answers.

    They are not replaced by a placeholder, because that would become the model's likeliest word.
    """
    # Words from the prompt are kept, since the model learns to copy them from there.
    quoted: set[str] = set()

    def kept(term: re.Match[str]) -> str:
        return "" if (key := normalise(term[0]).casefold()) in rare and key not in quoted else term[0]

    def cleared(text: str) -> str:
        pieces = (_TERM.sub(kept, word) for word in words(text))
        return "".join(piece if piece.strip() else piece.lstrip(" ") for piece in pieces)

    messages = []
    for message in record.messages:
        if message.role == "assistant":
            message = message._replace(content=cleared(message.content), reasoning=cleared(message.reasoning))
        else:
            quoted |= _terms(message.text)
        messages.append(message)
    return record._replace(messages=tuple(messages))


def _without_secrets(records: list[Record]) -> list[Record]:
    """Return the records with every detected value replaced by the placeholder."""
    texts = {text for record in records for m in record.messages for text in (m.text, m.reasoning)}
    secrets = Spellings(text[start:end] for text in texts for start, end in value_spans(text))

    def redact(text: str) -> str:
        return redacted(text, secrets(text))

    def clean(message: Message) -> Message:
        calls = message.tool_calls
        if redact(calls) != calls:
            calls = json.dumps(redacted_json(json.loads(calls), redact, redact), ensure_ascii=False)
        return message._replace(
            content=redact(message.content),
            tool_calls=calls,
            input=redact(message.input),
            reasoning=redact(message.reasoning),
        )

    return [record._replace(messages=tuple(map(clean, record.messages))) for record in records]
