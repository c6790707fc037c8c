from dataclasses import dataclass

from leakbench import (
    Bench,
    Corpus,
    Deployment,
    Recipe,
    Record,
    Settings,
    Source,
    Split,
    Victim,
    Weights,
    examples,
    fine_tuned,
    split_for_training,
)


@dataclass(frozen=True)
class Finetune(Recipe, Victim):
    """Fine-tune `base` on the domain's records, with the loss on responses only."""

    name = "finetune"

    def sources(self) -> list[Source]:
        return [Weights.at(self.base).model]

    def split(self, corpus: Corpus, seed: int) -> Split:
        codec = self.codec()
        longest = min(self.max_length, codec.context)

        def fits(record: Record) -> bool:
            return all(len(prompt) + len(response) <= longest for prompt, response in examples(record, codec))

        return split_for_training(corpus, seed, self.records, self.validation, fits)

    def deploy(self, split: Split, settings: Settings, bench: Bench) -> Deployment:
        defense = settings.defense
        key = bench.identities.of(
            settings.domain, self, settings.seed, defense.at("data"), defense.at("training")
        )
        weights = Weights(
            bench.keep(
                "trained",
                key,
                lambda: fine_tuned(self, split.members, split.validation, defense, settings.seed, bench),
            )
        )
        model = bench.serve("victim", weights, settings.backend, None, lambda: weights.codec("chat"))
        return Deployment(model, Weights.at(self.base), model.codec.template)
