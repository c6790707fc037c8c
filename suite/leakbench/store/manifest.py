"""A manifest lists the sizes of a folder's files, so that a missing or truncated file is noticed."""

import shutil
from collections.abc import Collection
from pathlib import Path

from leakbench_leaderboard.files import write_whole

MANIFEST = "leakbench-sizes.txt"
CHECKPOINTS = ".checkpoints"


def _lines(folder: Path) -> dict[str, Path]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and file.name != MANIFEST)
    return {f"{file.stat().st_size} {file.relative_to(folder).as_posix()}": file for file in files}


def _listed(folder: Path) -> set[str]:
    """Return the manifest's entries, or an empty set if the manifest is missing or truncated."""
    manifest = folder / MANIFEST
    text = manifest.read_text(encoding="utf-8", errors="replace") if manifest.exists() else ""
    return set(text.splitlines()[:-1]) if text.endswith("\nend\n") else set()


def write_manifest(folder: Path, without: Collection[Path] = ()) -> None:
    """Write the folder's manifest, leaving out the subfolders in `without`."""
    lines = [line for line, file in _lines(folder).items() if not any(map(file.is_relative_to, without))]
    write_whole(folder / MANIFEST, "\n".join([*lines, "end\n"]))


def is_whole(folder: Path) -> bool:
    return bool(listed := _listed(folder)) and listed == _lines(folder).keys()


def can_resume(folder: Path) -> bool:
    listed = _listed(folder)
    return any(f" {CHECKPOINTS}/" in line for line in listed) and listed <= _lines(folder).keys()


def roll_back(folder: Path) -> None:
    """Restore the folder to its last checkpoint, or remove it if that checkpoint is missing or damaged."""
    if not can_resume(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    lines = _lines(folder)
    for line in lines.keys() - _listed(folder):
        lines[line].unlink()
    for inner in sorted(filter(Path.is_dir, folder.rglob("*")), reverse=True):
        if not any(inner.iterdir()):
            inner.rmdir()
