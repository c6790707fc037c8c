"""Saves a cell's replies until its result is stored, so that a resumed run does not pay for them again."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_PROBES = "probes"


class SavedReplies:
    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._table = sqlite3.connect(path or ":memory:", isolation_level=None)
        self._table.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, reply TEXT)"
        )

    def resume(self, probed: Sequence[str], fresh: bool) -> bool:
        """Keep or delete the replies of an earlier run, and return whether any were kept.

        They are kept if `fresh` is false and most probes get the same answers as they did then.
        """
        before = self.get(_PROBES) or ()
        if not fresh and 2 * sum(a == b for a, b in zip(before, probed, strict=False)) > len(probed):
            return self._table.execute("SELECT count(*) FROM replies").fetchone()[0] > 1
        self._table.execute("DELETE FROM replies")
        self.put(_PROBES, probed)
        return False

    def get(self, request: str) -> Any:
        row = self._table.execute("SELECT reply FROM replies WHERE request = ?", [request]).fetchone()
        return row and json.loads(row[0])

    def put(self, request: str, reply: object) -> None:
        self._table.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [request, json.dumps(reply)])

    def discard(self) -> None:
        self._table.close()
        if self._path:
            self._path.unlink(missing_ok=True)
