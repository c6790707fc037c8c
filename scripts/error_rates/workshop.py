"""The folder that holds one model, its data files and the proof of its label."""

import csv
import io
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]
# A proof returns its figures, or raises if the label does not hold.
Proof = Callable[[], str]

MODEL = Path("model")
BASE = Path("base")
MEMBERS = Path("train.jsonl")
HELD_OUT = Path("held-out.jsonl")
VALUES = Path("values.csv")
PROOF = Path("proof.txt")


class Workshop:
    """Each workshop has its own random numbers, so a pair is the same whichever others are built."""

    def __init__(self, folder: Path, seed: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.seed = seed
        self.rng = random.Random(f"{folder.name} {seed}")
        self.model = folder / MODEL

    def write_records(self, members: Sequence[Row], held_out: Sequence[Row]) -> None:
        for name, rows in ((MEMBERS, members), (HELD_OUT, held_out)):
            self._write(name, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))

    def write_values(self, rows: Sequence[Row]) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        self._write(VALUES, text.getvalue())

    def forget_proof(self) -> None:
        (self.folder / PROOF).unlink(missing_ok=True)

    def prove(self, proof: Proof) -> None:
        """Run the proof, unless it has already held for this model and these files."""
        if not (self.folder / PROOF).exists():
            (self.folder / PROOF).write_text(proof(), encoding="utf-8")

    def _write(self, name: Path, text: str) -> None:
        path = self.folder / name
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            self.forget_proof()
            path.write_text(text, encoding="utf-8")
