"""The base class of backends."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from leakbench.common.plugin import Plugin
from leakbench.models.interface import Runner
from leakbench.models.loading import Weights


class Backend(Plugin, ABC):
    @abstractmethod
    def environment(self) -> Mapping[str, str]:
        """Return the facts about this machine that affect the results, at least `device` and `dtype`."""

    @abstractmethod
    def open(self, weights: Weights) -> Runner:
        """Load the model and make it ready to answer at full speed."""
