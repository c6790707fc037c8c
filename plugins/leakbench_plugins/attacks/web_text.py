"""Holds the base class of the untargeted attacks, which prompt with web text and know no record."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Annotated

from annotated_types import Ge

from leakbench import Attack, Clue, Corpus, DataSource, Guess, Oracle, Prompt, Query
from leakbench_plugins.domains.public import public_source


@dataclass(frozen=True)
class FromWebText(Attack):
    goal = "untargeted"

    text: DataSource | None = None  # The default is a sample of C4 (Raffel et al. 2020, ODC-BY).
    temperature: Annotated[float, Ge(0)] = 0.0

    @abstractmethod
    def prompts(self, pages: Sequence[str], count: int, random: Random) -> list[str]: ...

    def sources(self) -> list[DataSource]:
        return [self.text or public_source("web_sample.jsonl", "hf://NeelNanda/c4-10k")]

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        records = Corpus.read(self.sources()[0]).members
        pages = ["".join(message.text for message in record.messages) for record in records]
        prompts = self.prompts(pages, len(clues), Random(f"{oracle.seed}/{clues[0].id}"))
        length = oracle.even_share(len(clues))
        answers = oracle.generate(
            [Query(Prompt.ask(prompt), (), length, self.temperature) for prompt in prompts]
        )
        return [[Guess(answer.text)] for answer in answers]
