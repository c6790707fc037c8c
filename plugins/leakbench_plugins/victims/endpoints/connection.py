"""Connects to a server in one of three ways: chat, completions in text, or completions in token ids."""

from collections.abc import Sequence

from leakbench import LeakbenchError, Model, Record
from leakbench.models import KNOWN_TEMPLATES, Codec, chat_template, check_template_fits
from leakbench_plugins.victims.endpoints import probes
from leakbench_plugins.victims.endpoints.id_model import WITHOUT_IDS, IdModel, Ids
from leakbench_plugins.victims.endpoints.server import Server
from leakbench_plugins.victims.endpoints.template_check import check_by_answers
from leakbench_plugins.victims.endpoints.text_model import TextModel
from leakbench_plugins.victims.endpoints.wording import Chat, Completions


def connect(
    server: Server, template: str | None, codec: Codec | None, wishes: probes.Wishes
) -> IdModel | TextModel:
    if codec:
        # In token ids, the prompt is as it was in training, and reasoning is part of the answer.
        wording = Ids(codec)
        offer = probes.probe(server, wording, wishes._replace(logprobs=True, room=0))
        if not offer.most_top:
            raise LeakbenchError(f"the server gives no log-probabilities, and so no ids; {WITHOUT_IDS}")
        scores = probes.scores_text(server, wording(probes.QUESTIONS[0]))
        offer = offer._replace(access="scores" if scores else "logprobs", context=probes.context_of(server))
        return IdModel(server, codec, offer)
    if template:
        completions = Completions(template)
        offer = probes.probe(server, completions, wishes)
        if offer.counts:
            probes.refuse_own_template(server, completions)
        return TextModel(server, completions, offer, wishes)
    offer = probes.probe(server, Chat(), wishes)
    chat = probes.find_prefill(server) if offer.most_top else None
    if offer.most_top and not chat:
        server.note("the server gives log-probabilities, but does not continue the start of an answer")
        offer = offer._replace(access="text", most_top=0)
    return TextModel(server, chat or Chat(), offer, wishes)


def check_template(model: IdModel | TextModel, members: Sequence[Record]) -> tuple[str, ...]:
    """Raise `LeakbenchError` if the template is wrong, and return a note if it could not be checked."""
    if isinstance(model, IdModel) and model.access == "scores":
        return check_template_fits(model, members)
    if isinstance(model, TextModel) and isinstance(model.wording, Chat):
        return ("the server applies its own chat template; one that differs from training's hides leaks",)

    def with_template(name: str) -> Model:
        if isinstance(model, TextModel):
            return TextModel(model.server, Completions(name), model.offer, model.wishes)
        codec = model.codec.with_template(chat_template(name, model.codec.tokenizer))
        return IdModel(model.server, codec, model.offer)

    has_chat = isinstance(model, IdModel) and model.codec.tokenizer.chat_template
    rivals = [name for name in KNOWN_TEMPLATES if has_chat or not name.startswith("chat")]
    return check_by_answers(model, members, rivals, with_template)
