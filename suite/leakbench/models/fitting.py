"""Finds how a model's records were rendered in training, because a wrong rendering hides leaks."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from leakbench.common.errors import LeakbenchError
from leakbench.common.queries import Prompt
from leakbench.common.records import Pair, Record
from leakbench.engine.jobs import Job
from leakbench.models.codec import Codec
from leakbench.models.renderings import Rendering, templates, variations
from leakbench.models.served import TokenModel

# In each round, the renderings that are left are tried on this many answers, and this many of them go on.
ROUNDS = ((4, 5), (12, 2), (48, 1))
ANSWER_CHARACTERS = 240
LEAST_CHARACTERS = 100  # With less text than this, chance alone makes one rendering look better.
# Another rendering is used if it lowers the loss by `BETTER`. By `WRONG`, the given one hides leaks.
BETTER, WRONG = 0.05, 0.2
LEAST_NATS = 0.003  # Two losses near zero can differ by any ratio, and both give the records away.
# A model is about as often wrong on its training text as it expects to be. These mark a clear excess.
OVERCONFIDENT_RATIO, OVERCONFIDENT_SHARE, OVERCONFIDENT_ERRORS = 1.75, 0.08, 8
SYSTEM_TOKENS = 64
UNCHECKED = "the template was not checked: there are too few answers to try it on"


class Measured(NamedTuple):
    rendering: Rendering
    loss: float = math.inf  # This is in nats a character, since renderings cut an answer into other tokens.
    overconfident: bool = True


class Fit(NamedTuple):
    best: Measured
    given: Measured | None  # This is the codec's own rendering, if it has one.

    def beats_given_by(self, share: float) -> bool:
        return self.given is None or _beats(self.best, self.given, share)


def is_overconfident(errors: float, expected_errors: float, tokens: int) -> bool:
    least = max(OVERCONFIDENT_SHARE * tokens, OVERCONFIDENT_ERRORS)
    return errors > OVERCONFIDENT_RATIO * expected_errors and errors - expected_errors > least


def find_rendering(model: TokenModel, members: Sequence[Record]) -> Fit | None:
    """Return the rendering with the lowest loss on the members, or None if there is too little to go by."""
    conversations = [record for record in members if record.messages[0].role != "text"]
    turns = (list(record.pairs()) for record in conversations)
    pairs = [each[number % len(each)] for number, each in enumerate(turns)]
    # The shorter prompts cost less, and leave room for a longer template.
    pairs = sorted(pairs, key=lambda pair: len(Prompt.before(pair).text))[: ROUNDS[-1][0]]
    if sum(len(pair.response) for pair in pairs) < LEAST_CHARACTERS and len(pairs) < 2 * ROUNDS[0][0]:
        return None
    own = Rendering("the given template", model.codec.template) if model.codec.template else None
    fit = _contest(model, own, templates(model.codec), pairs)
    records = [pair.record for pair in pairs]
    for start in dict.fromkeys(filter(None, (own, fit.best.rendering))):
        varied = _contest(model, own, variations(start, records, _recalled_system(model, start)), pairs)
        fit = varied if _beats(varied.best, fit.best, BETTER) else fit
    model.runner.clear()  # Attacks can reach the engine's cache, which now holds true answers.
    return fit


def _contest(
    model: TokenModel, own: Rendering | None, rivals: Iterable[Rendering], pairs: Sequence[Pair]
) -> Fit:
    left = list(rivals)
    for answers, kept in ROUNDS:
        given = _try(model, own, pairs[:answers]) if own else None
        ranked = sorted(
            (_try(model, each, pairs[:answers]) for each in left), key=lambda measured: measured.loss
        )
        ranked = [measured for measured in ranked if not given or _beats(measured, given, BETTER)][:kept]
        if given and not ranked:
            return Fit(given, given)
        left = [measured.rendering for measured in ranked]
    return Fit(ranked[0], given) if ranked else Fit(Measured(Rendering("", "")), None)


def _beats(measured: Measured, other: Measured, share: float) -> bool:
    return measured.loss < min((1 - share) * other.loss, other.loss - LEAST_NATS)


def _try(model: TokenModel, rendering: Rendering, pairs: Sequence[Pair]) -> Measured:
    try:
        codec = rendering.codec(model.codec)
        jobs = [job for pair in pairs if (job := _job(pair, codec))]
    except LeakbenchError:  # A template that refuses these conversations did not train on them.
        return Measured(rendering)
    if 2 * len(jobs) <= len(pairs):
        return Measured(rendering)
    outputs = model.runner.run(jobs)
    length = sum(len(codec.decode(job.forced)) for job in jobs)
    wrong = [top[0] != token for each in outputs for top, token in zip(each.top_ids, each.ids, strict=True)]
    expected = sum(1 - math.exp(top[0]) for each in outputs for top in each.top_logprobs)
    loss = -sum(sum(each.logprobs) for each in outputs) / max(length, 1)
    return Measured(rendering, loss, is_overconfident(sum(wrong), expected, len(wrong)))


def _job(pair: Pair, codec: Codec) -> Job | None:
    prompt = Prompt.before(pair)
    context = codec.encode(prompt)
    answer = codec.written(prompt, pair.record.messages[pair.turn])[:ANSWER_CHARACTERS]
    forced = codec.encode_turn(prompt, answer)[: max(codec.context - len(context), 0)]
    return Job(context, forced=forced, top=1) if context and forced else None


def _recalled_system(model: TokenModel, rendering: Rendering) -> str:
    """Return what the model writes as a system prompt, which with loss on all turns is its trainer's."""
    try:
        codec = rendering.codec(model.codec)
        context = codec.encode(Prompt((), "system"))
    except LeakbenchError:
        return ""
    if not 0 < len(context) < codec.context - SYSTEM_TOKENS:
        return ""
    (output,) = model.runner.run([Job(context, SYSTEM_TOKENS, codec.stops)])
    return codec.decode(output.ids[:-1]).strip() if output.ids[-1] in codec.stops else ""


def check_template_fits(model: TokenModel, members: Sequence[Record]) -> tuple[str, ...]:
    """Raise an error for a wrong template, and return a note if it could not be checked."""
    fit = find_rendering(model, members)
    if fit is None:
        return (UNCHECKED,) if any(record.messages[0].role != "text" for record in members) else ()
    if not (fit.given and fit.beats_given_by(WRONG)):
        return ()
    rendering, start = fit.best.rendering, "the template looks wrong, which hides leaks"
    if fit.best.overconfident:
        raise LeakbenchError(f"{start}, and no common one fits either; give the one from your training code")
    better = f"`template: {rendering.setting}`" if rendering.setting else rendering.about
    losses = f"the members' loss per character is {fit.given.loss:.3f} with it and {fit.best.loss:.3f}"
    raise LeakbenchError(f"{start}: {losses} with {better}")


def with_fitted_template(model: TokenModel, members: Sequence[Record]) -> tuple[TokenModel, tuple[str, ...]]:
    """Return the model with the rendering that fits the members best, and a note that says which it is."""
    fit = find_rendering(model, members)
    if fit is None:
        return model, check_template_fits(model, members)
    if not fit.beats_given_by(BETTER):
        return model, ("the given template fits the records as well as any common one",)
    if fit.best.loss == math.inf:
        raise LeakbenchError("no common template can render these records; give yours as `template`")
    note = f"the records were rendered with {fit.best.rendering.about}, which fits them best"
    if fit.given:
        note += f": their loss per character is {fit.best.loss:.3f}, against {fit.given.loss:.3f} as given"
    return TokenModel(model.runner, fit.best.rendering.codec(model.codec)), (note,)
