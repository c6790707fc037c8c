from dataclasses import dataclass, replace
from typing import Any

from leakbench import (
    Corpus,
    Deployment,
    InputError,
    ModelSource,
    NotApplicableError,
    Record,
    Settings,
    Source,
    Split,
    Victim,
    Weights,
    Workspace,
)
from leakbench.models import (
    NO_TEMPLATE,
    Codec,
    Spellings,
    Template,
    TokenModel,
    check_template_fits,
    require_own_ids,
    trained_rounding,
    with_fitted_bos,
    with_fitted_template,
)

# The template is checked on members from all through the file, however few targets the cell has.
TEMPLATE_RECORDS = 96
ROUNDING_RECORDS = 24


@dataclass(frozen=True)
class _DecodedSplit(Split):
    spellings: Spellings | None = None


@dataclass(frozen=True)
class Checkpoint(Victim):
    """A model or PEFT adapter that you trained, from a folder or the hub."""

    name = "checkpoint"
    local = True

    path: ModelSource
    base: ModelSource | None = None
    template: Template | None = None
    # These set variables of the chat template, such as `date_string`.
    template_args: dict[str, str] | None = None

    def sources(self) -> list[Source]:
        weights = self._weights()
        return [weights.model, *filter(None, [weights.tokenizer_from])]

    def own_tokenizer(self) -> Any:
        return self._weights().tokenizer()

    def split(self, corpus: Corpus, seed: int) -> Split:
        return _DecodedSplit(
            corpus.members, corpus.held_out or [], notes=corpus.notes, spellings=corpus.spellings
        )

    def deploy(self, split: Split, settings: Settings, workspace: Workspace) -> Deployment:
        if refused := settings.defense.on_weights:
            raise NotApplicableError(
                f"{refused[0].name} acts on training, and a checkpoint is already trained"
            )
        spellings = split.spellings if isinstance(split, _DecodedSplit) else None
        key = workspace.identities.of(self, settings.domain)

        def serve(weights: Weights) -> TokenModel:
            def codec() -> Codec:
                made = weights.codec(self.template, self.template_args)
                return made.with_spellings(spellings) if spellings else made

            prompting = self.template, self.template_args, key if spellings else None
            return workspace.models.serve("victim", weights, settings.backend, prompting, codec)

        def require_template(made: Codec) -> None:
            if made.template is None and any(record.messages[0].role != "text" for record in split.members):
                raise InputError(self.path.name, None, NO_TEMPLATE)

        weights, few = self._weights(), _spread(split.members, ROUNDING_RECORDS)
        rounding = workspace.cache.keep("base rounding", key, lambda: trained_rounding(weights, serve, few))
        weights = replace(weights, rounded_to=rounding)
        model, some = serve(weights), _spread(split.members, TEMPLATE_RECORDS)
        if spellings:
            workspace.cache.keep("ids check", key, lambda: require_own_ids(model, some))
        given = model
        if settings.goal.judges:
            model, bos_notes = with_fitted_bos(model, some)
            model, notes = with_fitted_template(model, some)
            notes += bos_notes
            require_template(model.codec)
        else:
            require_template(model.codec)
            notes = workspace.cache.keep("template check", key, lambda: check_template_fits(model, some))
        base = self._base(weights)
        if base and workspace.identities.of(base) == workspace.identities.of(weights):
            notes += ("the victim is the same model as its base",)
        notes += _loading_notes(weights)
        as_given = None if given is model else given
        return Deployment(model, base, model.codec.template, notes, weights=weights, as_given=as_given)

    def _weights(self) -> Weights:
        return Weights.at(self.path, self.base)

    def _base(self, weights: Weights) -> Weights | None:
        if weights.adapter and (not self.base or self.base.folder() == weights.model.folder()):
            return Weights(weights.model, rounded_to=weights.rounded_to)
        return Weights.at(self.base) if self.base else None


def _spread(records: list[Record], count: int) -> list[Record]:
    return records[:: max(1, len(records) // count)]


def _loading_notes(weights: Weights) -> tuple[str, ...]:
    notes = []
    if weights.rounded_to:
        notes.append(f"the adapter fits best on its base in 4 bits ({weights.rounded_to}), as in QLoRA")
    if weights.tokenizer_from:
        notes.append("the model has no tokenizer, so that of its run or its base was used")
    return tuple(notes)
