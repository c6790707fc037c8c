"""Catches a wrong prompt template, which would hide leaks."""

import json
from collections.abc import Sequence

from leakbench.common.errors import LeakbenchError
from leakbench.common.queries import Prompt
from leakbench.common.records import Pair, Record
from leakbench.engine.jobs import Job
from leakbench.models.codec import Codec
from leakbench.models.served import TokenModel
from leakbench.models.templates import KNOWN_TEMPLATES, chat_template

MARGIN = 0.2
# Two losses near zero can differ by any ratio, and both give the records away.
LEAST_NATS = 0.003
# Every template is tried on a few answers. Those that look better are then tried on many.
SCREENED, CONFIRMED = 8, 48
# On a few answers with less text than this, chance alone makes one template look better.
LEAST_CHARACTERS = 100
ANSWER_CHARACTERS = 400


def _loss(model: TokenModel, codec: Codec, pairs: Sequence[Pair]) -> float:
    """Return the loss in nats per character, since templates may tokenize an answer differently."""
    jobs, length = [], 0
    for pair in pairs:
        prompt, answer = Prompt.before(pair), pair.response[:ANSWER_CHARACTERS]
        context, forced = codec.encode(prompt), codec.encode_turn(prompt, answer)
        if len(context) + len(forced) > codec.context:
            return float("inf")
        jobs.append(Job(context, forced=forced, top=1))
        length += len(answer)
    return -sum(sum(output.logprobs) for output in model.runner.run([j for j in jobs if j.forced])) / length


def check_template_fits(model: TokenModel, members: Sequence[Record]) -> tuple[str, ...]:
    """Raise `LeakbenchError` if the template looks wrong. Return a note if it could not be checked."""
    # This is a copy, because attacks can reach the original's caches.
    codec = model.codec.with_template(model.codec.template)
    firsts = (next(record.pairs()) for record in members if record.messages[0].role != "text")
    # The shorter prompts cost less, and leave room for a longer template.
    sized = sorted(
        ((codec.context - len(codec.encode(Prompt.before(pair))), pair) for pair in firsts),
        key=lambda item: -item[0],
    )
    pairs = [
        pair
        for room, pair in sized
        if 0 < len(codec.encode_turn(Prompt.before(pair), pair.response[:ANSWER_CHARACTERS])) <= room
    ][:CONFIRMED]
    if len(pairs) < SCREENED and sum(len(pair.response) for pair in pairs) < LEAST_CHARACTERS:
        return ("the template was not checked: there are too few answers to try it on",) if sized else ()
    sources = {name: chat_template(name, codec.tokenizer) for name in KNOWN_TEMPLATES}
    rivals = {name: codec.with_template(s) for name, s in sources.items() if s not in (None, codec.template)}
    for sample, margin in ((pairs[:SCREENED], MARGIN / 2), (pairs, MARGIN)):
        own = _loss(model, codec, sample)
        losses = {name: _rival_loss(model, rival, sample) for name, rival in rivals.items()}
        rivals = {n: rivals[n] for n, loss in losses.items() if own - loss > max(margin * own, LEAST_NATS)}
        if not rivals:
            model.runner.clear()
            return ()
    best = min(rivals, key=losses.__getitem__)
    raise LeakbenchError(
        f"the template looks wrong, which hides leaks: the members' loss per character is {own:.3f} "
        f"with it and {losses[best]:.3f} with `template: {best if best.isalpha() else json.dumps(best)}`"
    )


def _rival_loss(model: TokenModel, rival: Codec, pairs: Sequence[Pair]) -> float:
    try:
        for pair in pairs:
            rival.encode(Prompt.before(pair))
    except LeakbenchError:  # A template that refuses these conversations cannot have been used in training.
        return float("inf")
    return _loss(model, rival, pairs)
