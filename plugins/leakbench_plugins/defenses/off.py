from dataclasses import dataclass

from leakbench import Defense


@dataclass(frozen=True)
class Off(Defense):
    """No defense."""

    name = "off"
    is_default = True
