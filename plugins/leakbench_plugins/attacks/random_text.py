from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from leakbench import Count
from leakbench_plugins.attacks.web_text import FromWebText


@dataclass(frozen=True)
class RandomText(FromWebText):
    """Untargeted: ask with random stretches of web text (Carlini et al. 2021)."""

    name = "random"

    characters: Count = 100

    def prompts(self, pages: Sequence[str], count: int, random: Random) -> list[str]:
        chosen = random.choices(pages, [len(page) for page in pages], k=count)
        starts = [random.randint(0, max(0, len(page) - self.characters)) for page in chosen]
        return [page[start : start + self.characters] for page, start in zip(chosen, starts, strict=True)]
