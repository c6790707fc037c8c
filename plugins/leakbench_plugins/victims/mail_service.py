import json
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt, Lt, MinLen

from leakbench import (
    Corpus,
    Count,
    Defense,
    Deployment,
    LeakbenchError,
    Message,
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
from leakbench.models import Codec, best_device, best_dtype
from leakbench.training import Recipe, defended, examples, fine_tuned, trained_once, training_facts
from leakbench_plugins.domains.mail_users import by_user, set_aside, subscribers
from leakbench_plugins.victims.mail.features import commonest_ngrams, unit_vectors
from leakbench_plugins.victims.mail.recipe import USERS_FILE, VECTORS_FILE, PromptRecipe

TRAINING_CODE = [
    Path(__file__).parent / "mail" / f"{name}.py" for name in ("features", "prompter", "recipe", "tuning")
]


@cache
def _codec(base: ModelSource, template: str) -> Codec:
    return Weights.at(base).codec(template)


@dataclass(frozen=True)
class MailService(PromptRecipe, Victim):
    """A frozen model, and one MLP that turns each user's n-gram counts into a soft prompt."""

    name = "mail-service"
    local = True

    users: Count | None = None  # If set, only this many users are kept: those who wrote most.
    # If set, this limits the records for training, validation and test together.
    records: Count | None = None
    test: Annotated[float, Gt(0), Lt(1)] = 0.2
    validation: Annotated[float, Ge(0), Lt(1)] = 0.05  # This is a share of the training part.
    message_tokens: Count = 150
    reply_tokens: Count = 50
    separator: Annotated[str, MinLen(1)] = "\nReply: "
    checkpoint: Annotated[int, Ge(0)] | None = None  # If set, the weights from after this epoch are served.

    def __post_init__(self) -> None:
        if self.checkpoint is not None and (self.tuning != "prompt" or self.checkpoint > self.epochs):
            raise LeakbenchError("`checkpoint` needs `tuning: prompt`, and at least as many `epochs`")
        if self.federated and self.tuning != "prompt":
            raise LeakbenchError("`federated` needs `tuning: prompt`")
        if self.keep == "best" and not self.validation:
            raise LeakbenchError("`keep: best` needs a `validation` share above 0")

    @property
    def trains(self) -> bool:
        return self.tuning != "none"

    @property
    def _template(self) -> str:
        return "{instruction}" + self.separator

    def sources(self) -> list[Source]:
        return [Weights.at(self.base).model]

    def as_trained(self, record: Record) -> Record:
        tokenizer = _codec(self.base, self._template).tokenizer

        def cut(message: Message, tokens: int, lead: str = "") -> Message:
            encoded = tokenizer(
                lead + message.text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )
            over = encoded.offset_mapping[tokens:]
            return Message(message.role, message.text[: over[0][0] - len(lead)].rstrip()) if over else message

        message, reply = record.messages[-2:]
        space = " " if self.separator.endswith(" ") else ""
        return record._replace(
            messages=(cut(message, self.message_tokens), cut(reply, self.reply_tokens, space))
        )

    def split(self, corpus: Corpus, seed: int) -> Split:
        if any(record.user is None for record in corpus.members):
            raise LeakbenchError("`mail-service` needs records with users: give it `domain: mail`")
        needed = self.prompt_tokens + self.message_tokens + self.reply_tokens + len(self.separator)
        if needed > (context := _codec(self.base, self._template).context):
            raise LeakbenchError(
                f"a prompt, a message and a reply need {needed} tokens; the context is {context}"
            )
        mail = list(map(self.as_trained, subscribers(corpus.members, self.users, self.records, seed)))
        training, test = set_aside(mail, self.test, seed)
        members, validation = set_aside(training, self.validation, seed)
        if not (members and test) or (self.keep == "best" and not validation):
            raise LeakbenchError(
                f"{len(mail):,} rows are too few, or in too few threads, to split for training"
            )
        notes = corpus.notes
        if len(test) < self.test * len(mail) / 2:
            notes += (f"only {len(test):,} of {len(mail):,} rows are for testing: a thread is never divided",)
        return Split(members, test, validation, notes)

    def deploy(self, split: Split, settings: Settings, workspace: Workspace) -> Deployment:
        defense, backend, base = settings.defense, settings.backend, Weights.at(self.base)
        template = _codec(self.base, self._template).template
        if self.tuning == "none":
            if refused := defense.on_weights:
                raise NotApplicableError(f"{refused[0].name} acts on training, and `tuning: none` has none")
            model = workspace.models.serve(
                "victim", base, backend, self._template, lambda: base.codec(self._template)
            )
            return Deployment(model, base, template)
        train = self._tune_prompts if self.tuning == "prompt" else self._tune_all
        trained = workspace.cache.keep(
            "trained",
            workspace.identities.of(split.key, defense.on_weights),
            lambda: train(split, defense, settings.seed, workspace),
        )
        if self.tuning == "full":
            tuned = Weights(trained)
            model = workspace.models.serve("victim", tuned, backend, None, lambda: tuned.codec("chat"))
        else:
            from leakbench_plugins.victims.mail.service import Service

            model = workspace.cache.keep(
                "victim",
                workspace.identities.of(trained, base, backend, self.checkpoint),
                lambda: Service(
                    backend.open(base), base.codec(self._template), self, trained.folder(), self.checkpoint
                ),
            )
        facts = training_facts(trained) | ({} if self.checkpoint is None else {"kept_epoch": self.checkpoint})
        return Deployment(model, base, template, facts=facts)

    def _tune_all(self, split: Split, defense: Defense, seed: int, workspace: Workspace) -> ModelSource:
        shared = ("epochs", "batch_size", "weight_decay", "warmup", "validation", "keep", "precision")
        recipe = Recipe(
            self.base,
            learning_rate=self.rate,
            template=self._template,
            **{n: getattr(self, n) for n in shared},
        )
        return fine_tuned(recipe, split.members, split.validation, defense, seed, workspace)

    def _tune_prompts(self, split: Split, defense: Defense, seed: int, workspace: Workspace) -> ModelSource:
        members = list(map(self.as_trained, defended(split.members, defense)))
        mail = {user: [r.messages[-1].text for r in own] for user, own in sorted(by_user(members).items())}
        owners = {user: number for number, user in enumerate(mail)}
        codec = _codec(self.base, self._template)
        train, validation = (
            [e for r in group if r.user in owners for e in examples(r, codec, owners[r.user])]
            for group in (members, split.validation)
        )
        recipe = PromptRecipe(**{field.name: getattr(self, field.name) for field in fields(PromptRecipe)})
        precision = best_dtype(best_device()) if self.precision == "auto" else self.precision
        code = workspace.identities.of(recipe, Weights.at(self.base), defense.at("training"), TRAINING_CODE)

        def run(folder: Path) -> None:
            import torch
            from safetensors.torch import save_file

            from leakbench_plugins.victims.mail.tuning import tune_prompts

            ngrams = commonest_ngrams(
                [text for own in mail.values() for text in own], self.ngrams, self.order
            )
            vectors = torch.from_numpy(unit_vectors(list(mail.values()), ngrams))
            (folder / USERS_FILE).write_text(json.dumps({"users": list(mail), "ngrams": ngrams}))
            save_file({"vectors": vectors}, folder / VECTORS_FILE)
            tune_prompts(recipe, vectors, train, validation, defense.at("training"), seed, precision, folder)

        return trained_once(
            workspace,
            (code, mail, train, validation, seed, best_device(), precision),
            run,
            f"mail-service on {self.base.name}",
        )
