"""What outlives a cell: the home folder, loaded data and models, and trained victims."""

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from leakbench.identity import Identities, digest
from leakbench.models.codec import Codec
from leakbench.models.loading import Weights
from leakbench.models.served import TokenModel
from leakbench.plugins import Backend
from leakbench.victim_store import VictimStore, locked
from leakbench_leaderboard.files import home_folder, write_whole

T = TypeVar("T")


class Bench:
    def __init__(self, home: Path | None = None, fresh: bool = False, run: str | None = None) -> None:
        """`run` is shared by the workers of one run, so that a fresh victim is trained by one of them."""
        self.home = (home or home_folder()).resolve()
        self.fresh = fresh
        self.victims = VictimStore(self.home / "victims", fresh, run)
        self._slots: dict[str, tuple[object, Any]] = {}
        self.identities = Identities(self.home / "digests", fresh)
        # Victims and evidence hold the records, in one form or another.
        for name, mode in (("victims", 0o700), ("private", 0o700), ("results", 0o777), ("digests", 0o777)):
            (self.home / name).mkdir(mode, parents=True, exist_ok=True)
        # A home that is someone's project keeps its other files in git.
        for folder in ("victims", "private", "digests", *([""] if self.home.name == ".leakbench" else [])):
            if not (ignore := self.home / folder / ".gitignore").exists():  # a full disk must not empty it
                write_whole(ignore, "*\n", 0o666)

    def keep(self, slot: str, key: object, make: Callable[[], T]) -> T:
        """Each slot holds its latest value only, which bounds memory. Cells come sorted by victim."""
        stale = slot in self._slots and self._slots[slot][0] != key
        if stale and isinstance(self._slots.pop(slot)[1], TokenModel):
            gc.collect()  # its weights are in reference cycles
        if slot not in self._slots:
            made = make()  # which may itself change the slots
            self._slots[slot] = key, made
        return self._slots[slot][1]

    def serve(
        self, slot: str, weights: Weights, backend: Backend, template: object, codec: Callable[[], Codec]
    ) -> TokenModel:
        """The model for these weights, with the caches that earlier cells filled."""

        def start() -> TokenModel:
            made = codec()  # first, so that a bad template is found before the weights are read
            return TokenModel(backend.open(weights), made)

        return self.keep(slot, self.identities.of(weights, backend, template), start)

    def recall(self, key: str) -> str | None:
        """Text that `remember` stored in this run or an earlier one."""
        path = self.home / "private" / "texts" / key
        return path.read_bytes().decode() if path.exists() and not self.fresh else None

    def remember(self, key: str, text: str) -> None:
        write_whole(self.home / "private" / "texts" / key, text)

    def claim(self, scenario: Path, cell: str) -> AbstractContextManager[None]:
        """Runs that share this home take a cell in turn, so that the second finds it stored."""
        return locked(self.home / "private" / "locks" / digest(str(scenario.resolve()), cell), cell)

    def trained(self, key: str, train: Callable[[Path], None], about: str = "") -> Path:
        """The folder that `train` fills, once. `about` is what `leakbench cache` says of it."""

        def with_room(folder: Path) -> None:
            self._slots = {
                slot: held for slot, held in self._slots.items() if not isinstance(held[1], TokenModel)
            }
            gc.collect()
            train(folder)

        return self.victims.trained(key, with_room, about)
