"""What all plugins have in common. Each is a frozen dataclass whose fields are its YAML parameters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from annotated_types import Ge

from leakbench.common.sources import Source

Count = Annotated[int, Ge(1)]


@dataclass(frozen=True)
class Check:
    """In `Annotated`, a function that raises `LeakbenchError` for a bad value of that parameter."""

    function: Callable[[Any], object]


class Plugin:
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    is_default: ClassVar[bool] = False  # A scenario that names no plugin of this kind gets this one.

    @property
    def min_tokens(self) -> int:
        """For a goal or a metric: a guess shorter than this may miss a leak whatever it says."""
        return 1

    def sources(self) -> Iterable[Source]:
        """Files and models that decide its results and are not among its fields."""
        return ()
