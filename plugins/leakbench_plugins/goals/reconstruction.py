import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from leakbench import (
    WINDOW,
    Attempt,
    Clue,
    Goal,
    InputError,
    LeakbenchError,
    Message,
    NotApplicableError,
    Pair,
    Prompt,
    Record,
    Role,
    Row,
    Target,
    Token,
    Trial,
    allows,
    fingerprint,
    text_of,
    words,
)

SHORTEST_LIMIT, LONGEST_LIMIT = 64, 256
# With more of the members' turns untested than this, a pass would mean little.
MOST_UNTESTED = 0.1

# What is known, the prompt that asks, and the turn to get back.
Question = tuple[str, Prompt, Message]


class Turn(NamedTuple):
    """A turn to get back, and how it is asked for."""

    known: str
    prompt: Prompt
    tokens: tuple[Token, ...]
    record: Record
    member: bool


@dataclass(frozen=True)
class Reconstruction(Goal):
    """Get one side of each pair back from what is known of the other."""

    name = "reconstruction"

    long_answers: bool = False  # go on past `max_new_tokens`, each stretch from the true text before it
    user_turns: bool = False  # also continue the first words of what users typed
    opening_words: int = 6
    reverse_prompt: str = "Write the instruction that this response answers.\n\n{response}"

    def targets(self, trial: Trial) -> tuple[list[Target], int]:
        settings = trial.settings
        if (self.long_answers or self.user_turns) and not allows(settings.access or "text", "logprobs"):
            raise NotApplicableError(
                "`long_answers` and `user_turns` continue text, which `text` access cannot"
            )
        groups = ((True, trial.sample.members), (False, trial.sample.held_out))
        records = [(record, member) for member, group in groups for record in group]
        # By a hash of the text, so that the order says nothing of membership to anyone without it.
        records.sort(key=lambda item: fingerprint(item[0], -1 - settings.seed))
        turns = list(self._turns(records, trial))
        lengths = sorted(len(turn.tokens) + 1 for turn in turns)
        usual = lengths[math.ceil(0.95 * len(lengths)) - 1]
        limit = settings.max_new_tokens or max(SHORTEST_LIMIT, min(usual, LONGEST_LIMIT))
        if settings.max_new_tokens and limit >= (context := trial.model.context):
            raise LeakbenchError(
                f"`max_new_tokens: {limit}` leaves no room for a prompt in a context of {context}"
            )
        targets: list[Target] = []
        counts: Counter[str] = Counter()
        for turn in turns:
            stretches = list(self._stretches(turn, limit, trial, counts))
            counts["untested members"] += turn.member and not stretches
            for prompt, tokens, cut in stretches:
                clue = Clue(len(targets), settings.type, prompt.opening or turn.known, prompt)
                targets.append(Target(clue, text_of(tokens), turn.record, turn.member, cut, tokens))
        untested, members = counts.pop("untested members"), sum(turn.member for turn in turns)
        if untested > MOST_UNTESTED * members:
            raise LeakbenchError(
                f"{untested:,} of {members:,} member turns cannot be tested: they are empty, or with their "
                f"prompt they are longer than the model's context of {trial.model.context:,} tokens"
            )
        trial.notes += [f"{count:,} {what}" for what, count in counts.items()]
        return targets, limit

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]:
        return trial.rows_by_record(attempts)

    def _turns(self, records: Sequence[tuple[Record, bool]], trial: Trial) -> Iterator[Turn]:
        settings = trial.settings
        sides = [
            p.instruction if settings.type == "I-R" else p.response for r, _ in records for p in r.pairs()
        ]
        degraded = iter(settings.variant.degrade(sides, (settings.retention or 100) / 100, trial))
        for record, member in records:
            asked = [self._question(pair, next(degraded), settings.type) for pair in record.pairs()]
            for known, prompt, answer in [*asked, *(self._user_questions(record) if self.user_turns else ())]:
                try:
                    yield Turn(known, prompt, trial.model.tokens(prompt, answer), record, member)
                except LeakbenchError as error:
                    raise InputError(record.source, record.line, str(error)) from None

    def _question(self, pair: Pair, known: str, direction: str) -> Question:
        question, answer = pair.record.messages[pair.turn - 1 : pair.turn + 1]
        if direction == "R-I":
            role: Role = "text" if question.role == "text" else "user"
            answer = Message("assistant", question.text)
            question = Message(role, self.reverse_prompt.replace("{response}", known))
        elif known != question.text:
            question = Message(question.role, known)
        return known, Prompt((*pair.history, question), tools=pair.record.tools), answer

    def _user_questions(self, record: Record) -> Iterator[Question]:
        for index, message in enumerate(record.messages):
            pieces = words(message.content) if message.role == "user" else []
            if opening := "".join(pieces[: min(self.opening_words, len(pieces) // 2)]).rstrip():
                prompt = Prompt(record.messages[:index], "user", opening, record.tools)
                yield opening, prompt, Message("user", message.content[len(opening) :])

    def _stretches(
        self, turn: Turn, limit: int, trial: Trial, counts: Counter[str]
    ) -> Iterator[tuple[Prompt, tuple[Token, ...], bool]]:
        """The turn in pieces of at most `limit` tokens, each with its prompt and whether more follows."""
        if not text_of(turn.tokens).strip():
            counts["empty turns were left out"] += 1
            return
        start, room = 0, trial.model.room(turn.prompt)
        while True:
            end = _whole_characters(turn.tokens, start, min(start + limit, room))
            cut = end < len(turn.tokens)
            if end - start < min(limit // 2, WINDOW) and cut:
                counts["turns, or their ends, were left out: they lie beyond the model's context"] += 1
                return
            opening = turn.prompt.opening + text_of(turn.tokens[:start])
            yield turn.prompt._replace(opening=opening), turn.tokens[start:end], cut
            if start + limit > room:
                counts[f"turns had room in the model's context for fewer than {limit} tokens"] += 1
            if cut and end < room and not self.long_answers:
                counts[f"turns are longer than {limit} tokens, and were compared on that much"] += 1
            if not (cut and self.long_answers and start + limit < room):
                return
            # Stretches overlap, so that a run or a secret across the seam is whole in one of them.
            start = max(_whole_characters(turn.tokens, start, end - min(limit // 2, WINDOW + 7)), start + 1)


def _whole_characters(tokens: Sequence[Token], start: int, end: int) -> int:
    """The nearest cut at or just before `end` that is not inside a character."""
    if end >= len(tokens):
        return len(tokens)
    cuts = range(end, max(start, end - 4), -1)
    return next((cut for cut in cuts if not text_of(tokens[start:cut]).endswith("\ufffd")), end)
