"""The base class of attacks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from leakbench.api.oracle import Oracle
from leakbench.common.plugin import Plugin
from leakbench.common.queries import Access
from leakbench.common.targets import Clue, Guess


class Attack(Plugin, ABC):
    needs: ClassVar[Access] = "text"
    needs_base: ClassVar[bool] = False
    goal: ClassVar[str | None] = None  # the one goal that it serves, which is then the default

    @abstractmethod
    def run(self, clues: Sequence[Clue], oracle: Oracle) -> Sequence[Sequence[Guess]]:
        """At most two guesses for each clue, in the clues' order."""
