from dataclasses import dataclass
from typing import ClassVar

from leakbench_plugins.domains.public import PublicDomain


@dataclass(frozen=True)
class Math(PublicDomain):
    """GSM8K (Cobbe et al. 2021, MIT licence): word problems and worked answers, unchanged."""

    name = "math"
    places: ClassVar[dict[str, str]] = {
        "gsm8k_train.jsonl": "hf://openai/gsm8k:main@train",
        "gsm8k_test.jsonl": "hf://openai/gsm8k:main@test",
    }
