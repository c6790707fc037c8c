"""Decides by experiment whether a path gives the model's own results."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from transformers import PreTrainedModel

from leakbench.engine.choice import Chooser, Progress, Task
from leakbench.engine.jobs import Job
from leakbench.engine.limits import Limits

PROBE_SLOTS = 32


class Path(Protocol):
    capacity: int  # One job may have at most this many positions.

    def run(self, tasks: list[Task], chooser: Chooser, progress: Progress) -> None: ...

    def clear(self) -> None: ...


class Probe:
    """Compares a path's logits with the model's own on a few short jobs.

    The jobs have unequal lengths, and two of them have a common prefix.
    """

    def __init__(self, model: PreTrainedModel, limits: Limits) -> None:
        ids = torch.randint(limits.vocabulary, (20,), generator=torch.Generator().manual_seed(0)).tolist()
        texts = [ids[:8], ids[:3] + ids[8:11], ids[11:15], ids[15:]]
        texts = [text[: limits.context] for text in texts]
        self._jobs = [Job(tuple(text[:-2]), forced=tuple(text[-2:])) for text in texts]
        self._expected: dict[tuple[int, ...], Tensor] = {}
        for text in texts:
            logits = model(input_ids=torch.tensor([text], device=model.device), use_cache=False).logits[0]
            self._expected |= {tuple(text[:end]): logits[end - 1].float() for end in range(len(text))[-2:]}
        self._rounding = torch.finfo(model.dtype).eps
        self._tolerance = 1e-3 if model.dtype.itemsize >= 4 else 0.15

    def passes(self, path: Path) -> bool:
        close = []

        def compare(logits: Tensor, prefixes: Sequence[Sequence[int]], draws: Tensor) -> Tensor:
            expected = torch.stack([self._expected[tuple(prefix)] for prefix in prefixes])
            # Some models add a large constant to every logit. It means nothing, but it is rounded too.
            allowed = self._tolerance * expected.std(-1) + self._rounding * expected.abs().mean(-1)
            close.append((logits - expected).std(-1) <= allowed)
            return logits

        path.run([Task(job) for job in self._jobs], Chooser(compare), lambda _: None)
        path.clear()
        return bool(torch.cat(close).all())
