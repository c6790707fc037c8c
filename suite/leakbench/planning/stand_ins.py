"""Stand-ins that take the place of weights, backends and training while a run is planned."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from leakbench.api.backend import Backend
from leakbench.common.queries import Access
from leakbench.common.sources import ModelSource
from leakbench.engine.jobs import Job, LogitsEdit, Output
from leakbench.models.codec import Codec
from leakbench.models.loading import Weights
from leakbench.store.victims import VictimStore


class WeightsWantedError(Exception):
    """Raised where a plugin would load weights, or would train the victim that `key` names."""

    def __init__(self, key: str = "") -> None:
        self.key = key


class NoTraining(VictimStore):
    def trained(self, key: str, train: Callable[[Path], None], about: str = "") -> NoReturn:
        raise WeightsWantedError(key)


@dataclass(frozen=True)
class NoBackend(Backend):
    name = "none"

    def environment(self) -> dict[str, str]:
        return {"device": "cpu", "dtype": "float32"}

    def open(self, weights: Weights) -> NoReturn:
        raise WeightsWantedError


@dataclass(frozen=True)
class Weightless(ModelSource):
    """A hub model without its weights: only the config and the tokenizer are downloaded.

    It resolves to the same commit as the full model, and so gives the same cache keys.
    """

    patterns = tuple(pattern for pattern in ModelSource.patterns if pattern != "*.safetensors")


def weightless(value: Any) -> Any:
    """Return a copy of the settings in which no hub model downloads its weights."""
    if type(value) is ModelSource and value.path is None:
        return Weightless(value.name)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: weightless(getattr(value, f.name)) for f in fields(value) if f.init})
    return tuple(map(weightless, value)) if type(value) is tuple else value


class Rambler:
    """Imitates the costliest model to attack: one that is sure of no token and never ends an answer."""

    dtype = "float32"
    access: Access = "logits"
    longest = 1 << 30

    def __init__(self, codec: Codec) -> None:
        special = {*codec.stops, *codec.tokenizer.all_special_ids}
        self._ids = [n for n in reversed(range(len(codec.tokenizer) // 2)) if n not in special]

    def run(self, jobs: Sequence[Job], edit: LogitsEdit | None = None) -> list[Output]:
        return list(map(self._output, jobs))

    def _output(self, job: Job) -> Output:
        ids, top = list(job.forced) or self._ids[:1] * job.max_tokens, self._ids[: job.top]
        logprob, reported = -math.log(len(self._ids)), len(ids) if job.top else 0
        moments = [[logprob, 1.0]] * len(ids) if job.moments else []
        return Output(ids, [logprob] * reported, [top] * reported, [[logprob] * len(top)] * reported, moments)

    def clear(self) -> None:
        pass
