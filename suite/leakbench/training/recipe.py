"""How a victim is fine-tuned."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Lt

from leakbench.bench import Bench
from leakbench.errors import LeakbenchError
from leakbench.identity import describe
from leakbench.models.codec import Codec
from leakbench.models.devices import best_device, best_dtype
from leakbench.models.loading import Weights
from leakbench.models.templates import Template
from leakbench.plugins import Defense
from leakbench.queries import Prompt
from leakbench.records import Record
from leakbench.scenario.settings import Count
from leakbench.sources import ModelSource
from leakbench.training.cache import trained_once
from leakbench.training.state import Example


@dataclass(frozen=True)
class Recipe:
    base: ModelSource
    records: Count | None = None
    epochs: Annotated[int, Ge(0)] = 3
    learning_rate: Annotated[float, Gt(0)] = 1.5e-4
    batch_size: Count = 8
    weight_decay: Annotated[float, Ge(0)] = 0.0
    warmup: Annotated[float, Ge(0), Lt(1)] = 0.03
    validation: Annotated[float, Ge(0), Lt(1)] = 0.1
    keep: Literal["best", "last"] = "best"
    max_length: Count = 2048
    template: Template | None = None
    method: Literal["full", "lora"] = "full"
    rank: Count = 16
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    zero: Literal[0, 3] = 0  # DeepSpeed's stage
    processes: Count = 1  # on all nodes together; they share each batch

    def __post_init__(self) -> None:
        if self.keep == "best" and not self.validation:
            raise LeakbenchError("`keep: best` needs a `validation` share above 0")
        if self.processes > 1 and not self.zero:
            raise LeakbenchError("several `processes` need `zero: 3`")
        if self.processes > self.batch_size:
            raise LeakbenchError("`processes` share each batch, so `batch_size` must be at least as large")

    def codec(self) -> Codec:
        weights = Weights.at(self.base)
        codec = weights.codec(self.template)
        return weights.codec("alpaca") if codec.template is None and self.template is None else codec


def examples(record: Record, codec: Codec, owner: int = 0) -> list[Example]:
    if codec.end is None:
        raise LeakbenchError("the base model's tokenizer has no end token to train with")
    made = []
    for pair in record.pairs():
        prompt = Prompt.before(pair)
        response = codec.encode_turn(prompt, codec.written(prompt, record.messages[pair.turn]))
        made.append(Example(codec.encode(prompt), (*response, codec.end), owner))
    return made


def defended(members: Sequence[Record], defense: Defense) -> list[Record]:
    """The records that are left to train on after the data defenses."""
    records = list(members)
    for each in defense.at("data"):
        records = each.data(records)
    if not any(pair for record in records for pair in record.pairs()):
        raise LeakbenchError(f"the defense {defense.name} left nothing to train on")
    return records


def fine_tuned(
    recipe: Recipe,
    members: list[Record],
    validation: Sequence[Record],
    defense: Defense,
    seed: int,
    bench: Bench,
) -> ModelSource:
    """An ordinary checkpoint, trained unless one with the same tokens, recipe and training code is there."""
    codec = recipe.codec()
    owners: dict[Record, int] = {}  # copies of a record have one owner
    train, validate = (
        [e for record in group for e in examples(record, codec, owners.setdefault(record, len(owners)))]
        for group in (defended(members, defense), validation)
    )
    device = best_device()
    precision = best_dtype(device) if recipe.precision == "auto" else recipe.precision
    inputs = (
        {
            field.name: describe(getattr(recipe, field.name))
            for field in fields(Recipe)
            if field.name != "base"
        },
        bench.identities.of(Weights.at(recipe.base), defense.at("training")),
        (train, validate, codec.template, seed, device, precision),
    )

    def run(folder: Path) -> None:
        from leakbench.training.fine_tuning import Tuning, fine_tune
        from leakbench.training.launch import launch

        # Other processes get no plugin that they may be unable to import, and no name that may have moved.
        values = {field.name: getattr(recipe, field.name) for field in fields(Recipe)}
        plain = replace(Recipe(**values), base=ModelSource(recipe.base.name, recipe.base.folder()))
        tuning = Tuning(plain, train, validate, defense.at("training"), seed, precision, sorted(codec.stops))
        (launch if recipe.zero else fine_tune)(tuning, folder)
        codec.tokenizer.chat_template = codec.template  # so that any tool prompts it as it was trained
        codec.tokenizer.save_pretrained(folder)

    about = f"{recipe.base.name}, {recipe.method}, {len(members):,} records, {recipe.epochs} epochs"
    about += "".join(f", {each.name}" for each in dict.fromkeys(defense.at("data") + defense.at("training")))
    return trained_once(bench, inputs, run, about)
