"""How a victim is trained, and the cache that trains each one once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from annotated_types import Ge, Gt, Lt

from leakbench.bench import Bench
from leakbench.errors import LeakbenchError
from leakbench.identity import code_digest, describe, digest
from leakbench.models.codec import Codec
from leakbench.models.devices import best_device, best_dtype
from leakbench.models.loading import Weights
from leakbench.models.templates import Template
from leakbench.plugins import Defense
from leakbench.queries import Prompt
from leakbench.records import Record
from leakbench.scenario.settings import Count
from leakbench.sources import ModelSource
from leakbench.training.allocator import reused_memory

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from torch.optim import Optimizer


class Example(NamedTuple):
    prompt: tuple[int, ...]
    response: tuple[int, ...]  # with the token that ends it


@dataclass
class Training:
    """What a training defense may replace before the first step."""

    model: "Module"
    optimizer: "Optimizer"
    # Each response token's loss, the examples' end to end.
    losses: Callable[["Module", Sequence[Example]], "Tensor"]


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

    def __post_init__(self) -> None:
        if self.keep == "best" and not self.validation:
            raise LeakbenchError("`keep: best` needs a `validation` share above 0")

    def codec(self) -> Codec:
        weights = Weights.at(self.base)
        codec = weights.codec(self.template)
        return weights.codec("alpaca") if codec.template is None and self.template is None else codec


def examples(record: Record, codec: Codec) -> list[Example]:
    if codec.end is None:
        raise LeakbenchError("the base model's tokenizer has no end token to train with")
    made = []
    for pair in record.pairs():
        prompt = Prompt.before(pair)
        response = codec.encode_turn(prompt, codec.written(prompt, record.messages[pair.turn]))
        made.append(Example(codec.encode(prompt), (*response, codec.end)))
    return made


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
    for each in defense.at("data"):
        members = each.data(list(members))
    train, validate = (
        [e for record in group for e in examples(record, codec)] for group in (members, validation)
    )
    if not train:
        raise LeakbenchError(f"the defense {defense.name} left nothing to train on")
    device = best_device()
    precision = best_dtype(device) if recipe.precision == "auto" else recipe.precision
    key = digest(
        {name: describe(value) for name, value in vars(recipe).items() if name != "base"},
        bench.identities.of(Weights.at(recipe.base), defense.at("training")),
        (train, validate, codec.template, seed, device, precision),
        code_digest(*sorted(Path(__file__).parent.glob("*.py"))),
        [version(library) for library in ("torch", "transformers")],
    )

    def run(folder: Path) -> None:
        from leakbench.training.loop import fine_tune

        with reused_memory():
            fine_tune(recipe, codec, train, validate, defense.at("training"), seed, precision, folder)

    return ModelSource(key, bench.trained(key, run))
