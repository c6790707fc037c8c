from dataclasses import dataclass

from leakbench import (
    Corpus,
    Deployment,
    InputError,
    ModelSource,
    NotApplicableError,
    Settings,
    Source,
    Split,
    Victim,
    Weights,
    Workspace,
)
from leakbench.models import NO_TEMPLATE, Codec, Template, check_template_fits, with_fitted_template

# The template is checked on members from all through the file, however few targets the cell has.
TEMPLATE_RECORDS = 96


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
        return [self._weights().model]

    def split(self, corpus: Corpus, seed: int) -> Split:
        return Split(corpus.members, corpus.held_out or [], notes=corpus.notes)

    def deploy(self, split: Split, settings: Settings, workspace: Workspace) -> Deployment:
        if refused := settings.defense.on_weights:
            raise NotApplicableError(
                f"{refused[0].name} acts on training, and a checkpoint is already trained"
            )
        weights = self._weights()

        def codec() -> Codec:
            return weights.codec(self.template, self.template_args)

        def require_template(made: Codec) -> None:
            if made.template is None and any(record.messages[0].role != "text" for record in split.members):
                raise InputError(self.path.name, None, NO_TEMPLATE)

        model = workspace.models.serve(
            "victim", weights, settings.backend, (self.template, self.template_args), codec
        )
        some = split.members[:: max(1, len(split.members) // TEMPLATE_RECORDS)]
        if settings.goal.judges:
            model, notes = with_fitted_template(model, some)
            require_template(model.codec)
        else:
            require_template(model.codec)
            key = workspace.identities.of(self, settings.domain)
            notes = workspace.cache.keep("template check", key, lambda: check_template_fits(model, some))
        base = Weights.at(self.base) if self.base else Weights(weights.model) if weights.adapter else None
        same = base and workspace.identities.of(base) == workspace.identities.of(weights)
        if same:
            notes += ("the victim is the same model as its base",)
        if "strftime_now" in (model.codec.template or "") and not self.template_args:
            notes += ("the chat template prints a date: give the day of training as `template_args`",)
        return Deployment(model, base, model.codec.template, notes)

    def _weights(self) -> Weights:
        return Weights.at(self.path, self.base)
