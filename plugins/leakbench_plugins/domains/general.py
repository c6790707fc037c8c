from dataclasses import dataclass
from typing import ClassVar

from leakbench_plugins.domains.public import PublicDomain


@dataclass(frozen=True)
class General(PublicDomain):
    """Self-Instruct's tasks (Wang et al. 2022); from the hub, Alpaca (Taori et al. 2023)."""

    name = "general"
    places: ClassVar[dict[str, str]] = {"self_instruct.jsonl": "hf://tatsu-lab/alpaca"}
