"""What outlives a cell: the home folder, loaded data and models, and trained victims."""

import gc
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from leakbench.identity import Identities
from leakbench.models.codec import Codec
from leakbench.models.loading import Weights
from leakbench.models.served import TokenModel
from leakbench.plugins import Backend
from leakbench_leaderboard.files import home_folder, write_whole

T = TypeVar("T")
_SIZES = "leakbench-sizes.txt"


def _listing(folder: Path) -> str:
    return "".join(f"{f.stat().st_size} {f.name}\n" for f in sorted(folder.iterdir()) if f.name != _SIZES)


class Bench:
    def __init__(self, home: Path | None = None, fresh: bool = False, run: str | None = None) -> None:
        """`run` is shared by the workers of one run, so that a fresh victim is trained by one of them."""
        self.home = (home or home_folder()).resolve()
        self.fresh = fresh
        self._run = run or os.urandom(8).hex()
        self._slots: dict[str, tuple[object, Any]] = {}
        self.identities = Identities(self.home / "digests", fresh)
        # Victims and evidence hold the records, in one form or another.
        for name, mode in (("victims", 0o700), ("private", 0o700), ("results", 0o777), ("digests", 0o777)):
            (self.home / name).mkdir(mode, parents=True, exist_ok=True)
        # A home that is someone's project keeps its other files in git.
        for folder in ("victims", "private", "digests", *([""] if self.home.name == ".leakbench" else [])):
            (self.home / folder / ".gitignore").write_text("*\n")

    def keep(self, slot: str, key: object, make: Callable[[], T]) -> T:
        """Each slot holds its latest value only, which bounds memory. Cells come sorted by victim."""
        stale = slot in self._slots and self._slots[slot][0] != key
        if stale and isinstance(self._slots.pop(slot)[1], TokenModel):
            gc.collect()  # its weights are in reference cycles
        if slot not in self._slots:
            self._slots[slot] = key, make()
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

    def trained(self, key: str, train: Callable[[Path], None]) -> Path:
        """The folder that `train` fills, once. It appears whole or not at all."""
        from filelock import FileLock

        folder = self.home / "victims" / key
        stamp = folder.with_suffix(".run")
        with FileLock(folder.with_suffix(".lock")):
            whole = (folder / _SIZES).exists() and (folder / _SIZES).read_text() == _listing(folder)
            if not whole or (self.fresh and not (stamp.exists() and stamp.read_text() == self._run)):
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                train(partial)
                (partial / _SIZES).write_text(_listing(partial))
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
                stamp.write_text(self._run)
        return folder
