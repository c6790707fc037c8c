"""The base class of domains."""

from abc import ABC, abstractmethod

from leakbench.common.plugin import Plugin
from leakbench.data.corpus import Corpus


class Domain(Plugin, ABC):
    @abstractmethod
    def load(self) -> Corpus: ...
