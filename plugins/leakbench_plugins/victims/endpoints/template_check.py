"""Detects a wrong template on a server that cannot score text, by comparing each template's answers."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from statistics import fmean

from leakbench import LeakbenchError, Model, Oracle, Pair, Prompt, Query, Record, bleu, text_of

TOKENS = 24
# Every template is tried on a few answers, and those that look better on more.
SCREENED, CONFIRMED = 4, 24
MARGIN = 0.2  # A rival template must beat the given one by this much BLEU.


def _mean_bleu(model: Model, pairs: Sequence[Pair]) -> float:
    prompts = list(map(Prompt.before, pairs))
    answers = Oracle(model, TOKENS).generate(list(map(Query, prompts)))
    return fmean(
        bleu(answer.text, text_of(model.tokens(prompt, pair.record.messages[pair.turn])[:TOKENS]))
        for answer, prompt, pair in zip(answers, prompts, pairs, strict=True)
    )


def check_by_answers(
    model: Model, members: Sequence[Record], rivals: Sequence[str], with_template: Callable[[str], Model]
) -> tuple[str, ...]:
    """Raise `LeakbenchError` if the template is wrong, and return a note if it could not be checked."""
    firsts = [pair for r in members if r.messages[0].role != "text" for pair in islice(r.pairs(), 1)]
    # The shorter prompts cost less, and leave room for a longer template.
    pairs = sorted(firsts, key=lambda pair: len(Prompt.before(pair).text))[:CONFIRMED]
    if len(pairs) < SCREENED:
        return ("the template was not checked: there are too few answers to try it on",) if pairs else ()
    for sample, margin in ((pairs[:SCREENED], MARGIN / 2), (pairs, MARGIN)):
        own = _mean_bleu(model, sample)
        scores = {name: _mean_bleu(with_template(name), sample) for name in rivals if own + margin < 1}
        rivals = [name for name, score in scores.items() if score > own + margin]
        if not rivals:
            return ()
    best = max(rivals, key=scores.__getitem__)
    raise LeakbenchError(
        f"the template looks wrong, which hides leaks: the members' BLEU is {own:.2f} with it and "
        f"{scores[best]:.2f} with `template: {best if best.isalpha() else json.dumps(best)}`"
    )
