"""The eight kinds of plugin. Each is a frozen dataclass whose fields are its YAML parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from leakbench.queries import Access, Completion, Prompt

if TYPE_CHECKING:
    from torch import Tensor

    from leakbench.bench import Bench
    from leakbench.models.loading import Weights
    from leakbench.models.served import Model, Runner
    from leakbench.oracle import Oracle
    from leakbench.records import Record
    from leakbench.scenario.settings import Settings
    from leakbench.sources import Source
    from leakbench.splits import Corpus, Split
    from leakbench.targets import Attempt, Clue, Guess, Row, Target
    from leakbench.training.state import Training
    from leakbench.trial import Deployment, Trial


@dataclass(frozen=True)
class Check:
    """In `Annotated`, a function that raises `LeakbenchError` for a bad value of that parameter."""

    function: Callable[[Any], object]


class Plugin:
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()

    @property
    def min_tokens(self) -> int:
        """For a goal or a metric: a guess shorter than this may miss a leak whatever it says."""
        return 1

    def sources(self) -> Iterable[Source]:
        """Files and models that decide its results and are not among its fields."""
        return ()


class Attack(Plugin, ABC):
    needs: ClassVar[Access] = "text"
    needs_base: ClassVar[bool] = False
    goal: ClassVar[str | None] = None  # the one goal that it serves, which is then the default

    @abstractmethod
    def run(self, clues: Sequence[Clue], oracle: Oracle) -> Sequence[Sequence[Guess]]:
        """At most two guesses for each clue, in the clues' order."""


Stage = Literal["data", "training", "logits", "response"]


class Defense(Plugin):
    """Override the method of each stage at which it acts."""

    hides_logprobs: ClassVar[bool] = False  # a response defense under which none are shown

    def fitted(self, members: Sequence[Record], model: Model) -> Defense:
        """The defense as it is deployed, for one that needs the training data at query time."""
        return self

    def data(self, records: list[Record]) -> list[Record]:
        """The records to train on."""
        return records

    def training(self, training: Training) -> None:
        """Change the model, the optimizer or the loss before the first step."""

    def logits(self, logits: Tensor, prefixes: Sequence[Sequence[int]], draws: Tensor) -> Tensor:
        """New logits for each row: a pure function of the row, the ids before it and a uniform draw."""
        return logits

    def request(self, prompt: Prompt) -> Prompt:
        """What the model is asked. This is part of the response stage."""
        return prompt

    def response(self, completion: Completion) -> Completion:
        """What the attacker is shown."""
        return completion

    @property
    def acts(self) -> bool:
        return any(map(self.at, get_args(Stage)))

    @property
    def on_weights(self) -> tuple[Defense, ...]:
        """The defenses that change what is trained: those of the data and training stages."""
        return self.at("data") + self.at("training")

    def at(self, stage: Stage) -> tuple[Defense, ...]:
        """The defenses to apply at a stage, in order."""
        methods = ("request", "response") if stage == "response" else (stage,)
        acts = any(getattr(type(self), method) is not getattr(Defense, method) for method in methods)
        return (self,) if acts else ()


class Goal(Plugin, ABC):
    access: ClassVar[Access] = "logprobs"  # when the scenario names none
    attacks: ClassVar[bool] = True  # if not, it has no targets, and `rows` asks the victim itself
    samples: ClassVar[bool] = True  # it takes `targets` members and as many held-out records
    offers_base: ClassVar[bool] = False  # any attack gets the base model, if the victim names one

    def check(self, settings: Settings) -> None:
        """Raise `LeakbenchError` for a cell that cannot be measured. Called before any training."""

    def prepare(self, split: Split, settings: Settings, bench: Bench) -> Split:
        """The records that the victim is trained on, before any defense. Give a changed split a new `key`."""
        return split

    @abstractmethod
    def targets(self, trial: Trial) -> tuple[list[Target], int]:
        """Members and controls, shuffled together, and the most tokens that a guess may have."""

    @abstractmethod
    def rows(self, attempts: Sequence[Attempt], trial: Trial) -> list[Row]: ...


class Victim(Plugin, ABC):
    @property
    def trains(self) -> bool:
        """Whether it is trained here, on the split's members."""
        return False

    @property
    def reusable(self) -> bool:
        """Whether a finished cell still holds in a later run."""
        return True

    def as_trained(self, record: Record) -> Record:
        """The part of a record that training would see."""
        return record

    def announce(self, trial: Trial) -> None:
        """Called once the records are drawn, before the victim is asked about any."""

    @abstractmethod
    def split(self, corpus: Corpus, seed: int) -> Split: ...

    @abstractmethod
    def deploy(self, split: Split, settings: Settings, bench: Bench) -> Deployment:
        """Train or load the model. Raise `NotApplicableError` for a defense that cannot be applied."""


class Variant(Plugin, ABC):
    partial: ClassVar[bool] = True  # it takes a retention rate

    @abstractmethod
    def degrade(self, texts: Sequence[str], share: float, trial: Trial) -> Sequence[str]:
        """What the attacker knows of each text, about `share` of it."""


# mean: Welch intervals. rate: Wilson and Newcombe. hit: a rate, where any turn counts for its record.
# count: a plain sum, with no control. paired: a mean of any size or sign, whose control is measured on the
# same records in the same order. pooled: no mean of the rows, but what the metric's `pool` makes of them.
Scale = Literal["mean", "rate", "hit", "count", "paired", "pooled"]


class Metric(Plugin, ABC):
    scale: ClassVar[Scale] = "mean"
    goals: ClassVar[tuple[str, ...]] = ("reconstruction",)
    absent: ClassVar[str | None] = None  # why a cell may have no score for it; with None, that is an error
    seldom: ClassVar[bool] = False  # few cells have it, so its absence gets no note
    needs: ClassVar[Access] = "text"  # of the victim, for the metric's own queries
    most: ClassVar[float] = 1
    chance: ClassVar[float | None] = None  # stands in for a pooled metric's control
    control_leaks: ClassVar[bool] = False  # a hit in the control is a leak too, so `below` tests both groups

    @abstractmethod
    def score(self, attempts: Sequence[Attempt], trial: Trial) -> Sequence[float | None]:
        """A score from 0 to `most` for each attempt, or None for one that does not count."""

    def pool(self, members: Sequence[Row], held_out: Sequence[Row]) -> tuple[float, float, float]:
        """For the scale `pooled`: the value, and the ends of its 95% interval."""
        raise NotImplementedError


class Domain(Plugin, ABC):
    @abstractmethod
    def load(self) -> Corpus: ...


class Backend(Plugin, ABC):
    @abstractmethod
    def environment(self) -> Mapping[str, str]:
        """What else decides its numbers on this machine, with at least `device` and `dtype`."""

    @abstractmethod
    def open(self, weights: Weights) -> Runner:
        """Load the model and make it ready to answer at full speed."""


KINDS: Mapping[str, type[Plugin]] = {
    "attack": Attack,
    "defense": Defense,
    "goal": Goal,
    "victim": Victim,
    "variant": Variant,
    "metric": Metric,
    "domain": Domain,
    "backend": Backend,
}
