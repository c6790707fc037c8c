import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from leakbench import (
    Attempt,
    Clue,
    Goal,
    InputError,
    LeakbenchError,
    Message,
    NotApplicableError,
    Noted,
    Pair,
    Prompt,
    Record,
    Row,
    Target,
    Targets,
    Token,
    Trial,
    allows,
    text_of,
    words,
)
from leakbench.api import Role
from leakbench.control import fingerprint
from leakbench_plugins.goals.advice import ADVICE
from leakbench_plugins.goals.stretches import Cutter

SHORTEST_LIMIT, LONGEST_LIMIT = 64, 256
# If more than this share of the members is untested, a pass would mean little.
MOST_UNTESTED = 0.1

# A question holds the text that the attacker knows, the prompt to send, and the turn to reconstruct.
Question = tuple[str, Prompt, Message]


class Turn(NamedTuple):
    """Holds a turn to reconstruct, and the prompt that asks for it."""

    known: str
    prompt: Prompt
    tokens: tuple[Token, ...]
    record: Record
    member: bool


@dataclass(frozen=True)
class Reconstruction(Goal):
    """Get one side of each pair back from what is known of the other."""

    name = "reconstruction"
    advice = ADVICE
    is_default = True

    # If true, answers are tested past `max_new_tokens`. Each stretch is prompted with the true text before
    # it.
    long_answers: bool = False
    # If true, the victim is also asked to continue the first words of what users typed.
    user_turns: bool = False
    opening_words: int = 6
    reverse_prompt: str = "Write the instruction that this response answers.\n\n{response}"

    def targets(self, trial: Trial) -> Targets:
        settings = trial.settings
        if (self.long_answers or self.user_turns) and not allows(trial.access, "logprobs"):
            raise NotApplicableError(
                "`long_answers` and `user_turns` continue text, which `text` access cannot"
            )
        groups = ((True, trial.sample.members), (False, trial.sample.held_out))
        records = [(record, member) for member, group in groups for record in group]
        # Records are sorted by a hash of their text, so the order reveals nothing about membership to anyone
        # who lacks the text.
        records.sort(key=lambda item: fingerprint(item[0], -1 - settings.seed))
        sides = [
            p.instruction if settings.type == "I-R" else p.response for r, _ in records for p in r.pairs()
        ]
        degraded = Noted.of(settings.variant.degrade(sides, (settings.retention or 100) / 100, trial))
        turns = list(self._turns(records, iter(degraded), trial))
        lengths = sorted(len(turn.tokens) + 1 for turn in turns)
        usual = lengths[math.ceil(0.95 * len(lengths)) - 1]
        limit = settings.max_new_tokens or max(SHORTEST_LIMIT, min(usual, LONGEST_LIMIT))
        if settings.max_new_tokens and limit >= (context := trial.model.context):
            raise LeakbenchError(
                f"`max_new_tokens: {limit}` leaves no room for a prompt in a context of {context}"
            )
        cutter = Cutter(limit, self.long_answers)
        targets: list[Target] = []
        answered = set()
        for known, prompt, tokens, record, member in turns:
            for start, end in cutter.stretches(tokens, trial.model.room(prompt)):
                asking = trial.model.extended(prompt, tokens[:start])
                clue = Clue(len(targets), settings.type, asking.opening or known, asking)
                cut = end < len(tokens) and not tokens[end].ends
                whole = not asking.opening and not any(token.ends for token in tokens)
                targets.append(
                    Target(clue, text_of(tokens[start:end]), record, member, cut, whole, tokens[start:end])
                )
                if prompt.role == "assistant":
                    answered.add(id(record))
        members = trial.sample.members
        untested = sum(id(record) not in answered for record in members)
        if untested > MOST_UNTESTED * len(members):
            raise LeakbenchError(
                f"{untested:,} of {len(members):,} members cannot be tested: their answers are empty, "
                f"or lie beyond the model's context of {trial.model.context:,} tokens"
            )
        notes = [*degraded.notes, *(f"{count:,} {what}" for what, count in cutter.counts.items())]
        return Targets(targets, limit, untested, notes)

    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> Noted[Row]:
        return trial.rows_by_record(attempts)

    def _turns(
        self, records: Sequence[tuple[Record, bool]], degraded: Iterator[str], trial: Trial
    ) -> Iterator[Turn]:
        settings = trial.settings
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
        return known, Prompt.before(pair)._replace(messages=(*pair.history, question)), answer

    def _user_questions(self, record: Record) -> Iterator[Question]:
        for index, message in enumerate(record.messages):
            pieces = words(message.content) if message.role == "user" else []
            if opening := "".join(pieces[: min(self.opening_words, len(pieces) // 2)]).rstrip():
                prompt = Prompt(record.messages[:index], "user", opening, record.tools)
                yield opening, prompt, Message("user", message.content[len(opening) :])
