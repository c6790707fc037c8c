"""Measures a model's utility: how well it answers records that it was not trained on."""

from collections.abc import Sequence
from statistics import fmean

from leakbench.api.cell import Trial
from leakbench.api.oracle import Oracle
from leakbench.common.queries import Prompt, Query, text_of
from leakbench.common.records import Message, Record
from leakbench.control.near_duplicates import without_members
from leakbench.control.sample import draw_records
from leakbench.models.interface import Model
from leakbench.text.bleu_score import bleu

# A token's loss is capped at this many nats, so that a token that a defense rules out counts as very unlikely
# and not as infinitely so.
MOST_LOSS = 20.0


def _turns(record: Record) -> list[tuple[Prompt, Message]]:
    return [(Prompt.before(pair), record.messages[pair.turn]) for pair in record.pairs()]


def _fits(record: Record, model: Model) -> bool:
    turns = _turns(record)
    return bool(turns) and all(0 < len(model.tokens(p, turn)) <= model.room(p) for p, turn in turns)


def unseen_records(trial: Trial, count: int, used: Sequence[Record] = ()) -> list[Record]:
    """Return held-out records that resemble neither a member nor any of `used`, at most one per group."""
    seen = [*trial.split.members, *used]
    groups = {record.group for record in seen}
    apart = []
    for record in draw_records(trial.split.held_out, 4 * count + len(used), trial.settings.seed):
        if (record.group is None or record.group not in groups) and _fits(record, trial.model):
            apart.append(record)
            groups.add(record.group)
    return without_members(apart, seen)[:count]


def scored_answers(records: Sequence[Record], model: Model, oracle: Oracle) -> list[list[tuple[float, bool]]]:
    """Return, for each token of each record's answers, its loss and whether it was the likeliest token."""
    turns = [(index, *turn) for index, record in enumerate(records) for turn in _turns(record)]
    texts = [(prompt, model.tokens(prompt, turn)[: max(0, model.room(prompt))]) for _, prompt, turn in turns]
    steps: list[list[tuple[float, bool]]] = [[] for _ in records]
    for (index, _, _), scored in zip(turns, oracle.score(texts), strict=True):
        steps[index] += [
            (min(-logprob, MOST_LOSS), top[0][0] == token)
            for token, logprob, top in zip(scored.tokens, scored.logprobs, scored.top, strict=True)
        ]
    return steps


def answer_quality(
    records: Sequence[Record], model: Model, oracle: Oracle, temperature: float = 0, top_p: float = 1
) -> list[float]:
    """Return, for each record, the mean BLEU of the model's answers against the true answers.

    The true answers are cut to the oracle's `max_new_tokens`, since the model's can be no longer.
    """
    turns = list(map(_turns, records))
    queries = [Query(prompt, temperature=temperature, top_p=top_p) for own in turns for prompt, _ in own]
    answers, limit = iter(oracle.generate(queries)), oracle.max_new_tokens
    return [
        fmean(bleu(next(answers).text, text_of(model.tokens(*turn)[:limit])) for turn in own) for own in turns
    ]
