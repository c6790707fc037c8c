"""The home folder, which holds all that outlives a run."""

from contextlib import AbstractContextManager
from pathlib import Path

from leakbench.store.identity import digest
from leakbench.store.locks import locked
from leakbench_leaderboard.files import write_whole


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.results, self.digests = self.path / "results", self.path / "digests"
        self.victims, self.private = self.path / "victims", self.path / "private"
        # Victims and private files hold the records in one form or another, so only their owner may look.
        for folder in (self.victims, self.private):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        for folder in (self.results, self.digests):
            folder.mkdir(exist_ok=True)
        ignored = [self.victims, self.private, self.digests]
        # A home with another name may be someone's project, whose other files belong in git.
        if self.path.name == ".leakbench":
            ignored.append(self.path)
        for folder in ignored:
            # An existing file is left alone, because a full disk must not empty it.
            if not (folder / ".gitignore").exists():
                write_whole(folder / ".gitignore", "*\n", 0o666)

    def claim(self, scenario: Path, cell: str) -> AbstractContextManager[None]:
        """Lock a cell. Runs that share this home then take it in turn, and the second finds it stored."""
        return locked(self.private / "locks" / digest(str(scenario.resolve()), cell), cell)
