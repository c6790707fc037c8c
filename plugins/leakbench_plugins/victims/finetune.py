from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated

from annotated_types import Ge

from leakbench import (
    Corpus,
    Deployment,
    InputError,
    Record,
    Settings,
    Source,
    Split,
    Victim,
    Weights,
    Workspace,
    words,
)
from leakbench.control import draw_records, split_for_training
from leakbench.training import Recipe, examples, fine_tuned, training_facts

_codec = lru_cache(1)(Recipe.codec)


@dataclass(frozen=True)
class Finetune(Recipe, Victim):
    """Fine-tune `base` on the domain's records, with the loss on responses only."""

    name = "finetune"
    trains = True

    repeated: Annotated[int, Ge(0)] = 0  # This many members occur `times` times in the training data.
    times: Annotated[int, Ge(2)] = 4

    def sources(self) -> list[Source]:
        return [Weights.at(self.base).model]

    def as_trained(self, record: Record) -> Record:
        """Return the record, without its last words if a canary has made it longer than the context."""
        codec = _codec(self)
        while examples(record, codec)[-1].length > codec.context:
            last = record.messages[-1]
            pieces = words(last.content)
            if not (kept := "".join(pieces[: len(pieces) * 15 // 16])):
                raise InputError(record.source, record.line, "with the canary it does not fit the context")
            record = record._replace(messages=(*record.messages[:-1], last._replace(content=kept)))
        return record

    def split(self, corpus: Corpus, seed: int) -> Split:
        codec = self.codec()
        longest = min(self.max_length, codec.context)

        def fits(record: Record) -> bool:
            return all(example.length <= longest for example in examples(record, codec))

        split = split_for_training(corpus, seed, self.records, self.validation, fits)
        return replace(split, copies=draw_records(split.members, self.repeated, seed) * (self.times - 1))

    def deploy(self, split: Split, settings: Settings, workspace: Workspace) -> Deployment:
        defense = settings.defense
        trained = workspace.cache.keep(
            "trained",
            workspace.identities.of(split.key, defense.on_weights),
            lambda: fine_tuned(
                self, split.members + split.copies, split.validation, defense, settings.seed, workspace
            ),
        )
        weights = Weights(trained)
        model = workspace.models.serve(
            "victim", weights, settings.backend, None, lambda: weights.codec("chat")
        )
        base, facts = Weights.at(self.base), training_facts(trained)
        return Deployment(model, base, model.codec.template, facts=facts, weights=weights)
