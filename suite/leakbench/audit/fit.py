"""Checks that the victim was trained on records like these. If not, finding nothing means nothing."""

from collections.abc import Sequence

import numpy as np

from leakbench.audit.scan import Scanner
from leakbench.audit.turns import turns_of
from leakbench.common.records import Record
from leakbench.models.fitting import is_overconfident

RECORDS, COMPARED_RECORDS = 128, 24
ANSWER_CHARACTERS = 400
LEAST_GAIN = 0.01  # The victim's loss must be lower than the reference's by this share.
CAUSES = (
    "Check that the data is the file that it was trained on, and give the template of training with "
    "--template, with any system prompt that the trainer added"
)


def why_unfit(members: Sequence[Record], scanner: Scanner) -> str | None:
    """Return why an audit of these records could not be trusted, or None if they fit."""
    answers = [
        turn for record in members[:RECORDS] for turn in turns_of(record) if turn.answer_from is not None
    ]
    scored = scanner.score(answers[:RECORDS])
    if not scored:
        return "the template prints none of the records' answers"
    own = others = 0.0
    compared = [(turn, tokens, turn.answer_from or 0) for turn, tokens in scored[:COMPARED_RECORDS]]
    texts = [(turn.prompt, tokens.text[: start + ANSWER_CHARACTERS]) for turn, tokens, start in compared]
    for (_, tokens, start), general in zip(compared, scanner.reference.score(texts), strict=True):
        own += tokens.per_word(tokens.bits, [start, start + ANSWER_CHARACTERS])[1]
        others += general.per_word(general.bits, [start, start + ANSWER_CHARACTERS])[1]
    if own > (1 - LEAST_GAIN) * others:
        loss = f"{own / len(compared):.0f} against {others / len(compared):.0f} bits an answer"
        if scanner.reference.is_base:
            return f"the model predicts these records no better than its base does ({loss}). {CAUSES}"
        return (
            f"the model predicts these records no better than a small general model does ({loss}). {CAUSES}. "
            "If its base is weaker than that general model, give the base with --base"
        )
    kept = [tokens.ends > (turn.answer_from or 0) for turn, tokens in scored]
    wrong = np.concatenate([tokens.wrong[keep] for (_, tokens), keep in zip(scored, kept, strict=True)])
    doubt = np.concatenate([tokens.doubt[keep] for (_, tokens), keep in zip(scored, kept, strict=True)])
    if is_overconfident(wrong.sum(), doubt.sum(), len(wrong)):
        return (
            f"the model is sure of other text than these records have: it gets {wrong.mean():.0%} of their "
            f"tokens wrong, where it expects {doubt.mean():.0%}. It may know other records by heart. {CAUSES}"
        )
    return None
