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
    def run(self, tasks: list[Task], chooser: Chooser, progress: Progress) -> None: ...

    def clear(self) -> None: ...


class Probe:
    """A few short jobs of unequal lengths, two of them with a common prefix, and the model's own logits."""

    def __init__(self, model: PreTrainedModel, limits: Limits) -> None:
        ids = torch.randint(limits.vocabulary, (20,), generator=torch.Generator().manual_seed(0)).tolist()
        texts = [ids[:8], ids[:3] + ids[8:11], ids[11:15], ids[15:]]
        texts = [text[: limits.context] for text in texts]
        self._jobs = [Job(tuple(text[:-2]), forced=tuple(text[-2:])) for text in texts]
        self._expected: dict[tuple[int, ...], Tensor] = {}
        for text in texts:
            logits = model(input_ids=torch.tensor([text], device=model.device), use_cache=False).logits[0]
            self._expected |= {tuple(text[:end]): logits[end - 1].float() for end in range(len(text))[-2:]}
        self._tolerance = 1e-3 if model.dtype.itemsize >= 4 else 0.1

    def passes(self, path: Path) -> bool:
        return self.error(path) <= self._tolerance

    def error(self, path: Path) -> float:
        """The worst distance from the model's own logits, relative to their size."""
        errors = []

        def compare(logits: Tensor, prefixes: Sequence[Sequence[int]], draws: Tensor) -> Tensor:
            expected = torch.stack([self._expected[tuple(prefix)] for prefix in prefixes])
            errors.append((logits - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-12))
            return logits

        path.run([Task(job) for job in self._jobs], Chooser(compare), lambda _: None)
        path.clear()
        return float(torch.cat(errors).max())
