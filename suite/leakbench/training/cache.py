"""Trains each victim once."""

import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from leakbench.bench import Bench
from leakbench.identity import code_digest, digest
from leakbench.sources import ModelSource

LOG = "training.json"


def trained_once(bench: Bench, inputs: object, train: Callable[[Path], None], about: str = "") -> ModelSource:
    """The folder that `train` fills. `inputs` is all that decides it, but for the code in this package."""
    key = digest(
        inputs,
        code_digest(*sorted(Path(__file__).parent.glob("*.py"))),
        [version(library) for library in ("torch", "transformers")],
    )
    return ModelSource(key, bench.trained(key, train, about))


def training_facts(trained: ModelSource) -> dict[str, float]:
    log = json.loads((trained.folder() / LOG).read_text())
    return {"kept_epoch": log["kept_epoch"], **log["facts"]}
