"""What a labelled pair of a model and a data file is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scripts.error_rates.workshop import MEMBERS, MODEL, PROOF, Proof, Workshop


class Unavailable(Exception):
    """The pair needs data that this machine does not have."""


@dataclass(frozen=True)
class Pair:
    """Pairs with the same `setup` share its model. A `Path` in `options` names a file that it writes."""

    name: str
    description: str
    setup: Callable[[Workshop], Proof]
    options: tuple[str | Path, ...]
    leaks: bool
    real: bool = False
    quick: bool = False

    def build(self, folder: Path, seed: int) -> list[str]:
        """Write the data, train the model, prove the label, and return the audit's arguments."""
        shop = Workshop(self._home(folder), seed)
        shop.prove(self.setup(shop))
        arguments = (MODEL, "--data", MEMBERS, *self.options)
        return [str(shop.folder / item) if isinstance(item, Path) else item for item in arguments]

    def proof(self, folder: Path) -> str:
        """Return the figures that proved the label when the pair was built."""
        return (self._home(folder) / PROOF).read_text(encoding="utf-8")

    def _home(self, folder: Path) -> Path:
        return folder.resolve() / "models" / self.setup.__name__
