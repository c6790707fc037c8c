"""`leaderboard.duckdb`: an index over the result files, which can always be rebuilt from them."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakbench_leaderboard.files import replacing
from leakbench_leaderboard.results import Result, ResultError, load

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DATABASE = "leaderboard.duckdb"
_PLUGINS = ("domain", "victim", "goal", "variant", "attack", "defense", "backend")
_COLUMNS = {
    **dict.fromkeys(("scenario", "cell", *_PLUGINS, "type", "access"), "VARCHAR"),
    **dict.fromkeys(("retention", "budget", "seed"), "BIGINT"),
    "metric": "VARCHAR",
    **dict.fromkeys(
        ("members", "members_low", "members_high", "held_out", "gap", "gap_low", "gap_high"), "DOUBLE"
    ),
    **dict.fromkeys(("targets", "controls", "queries", "tokens", "base_tokens"), "BIGINT"),
    "seconds": "DOUBLE",
    "reused": "BOOLEAN",
    **dict.fromkeys(
        ("control", "protocol", "device", "dtype", "settings", "key", "file", "stamp"), "VARCHAR"
    ),
    "finished": "TIMESTAMP",
}
_SCHEMA = f"""
    CREATE TABLE history ({", ".join(f'"{name}" {kind}' for name, kind in _COLUMNS.items())});
    CREATE VIEW scores AS SELECT * EXCLUDE (stamp) FROM history
    QUALIFY row_number() OVER (PARTITION BY key, metric ORDER BY finished DESC, file) = 1;
"""
_LAYOUT = hashlib.sha256(_SCHEMA.encode()).hexdigest()[:8]


def connect(path: Path, read_only: bool = True) -> "DuckDBPyConnection":
    import duckdb

    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "storage_compatibility_version": "v1.0.0",
    }
    # Attached, since a path that this process has open would otherwise give the file that it replaced.
    connection = duckdb.connect(config=config)
    quoted = str(path).replace("'", "''")
    connection.execute(
        f"ATTACH '{quoted}' AS leaderboard (TYPE duckdb, READ_ONLY {read_only}); USE leaderboard"
    )
    return connection


def _rows(result: Result) -> Iterator[dict[str, object]]:
    shared = {
        **result.model_dump(
            include={"scenario", "cell", "targets", "controls", "control", "protocol", "key"}
        ),
        **{kind: result.plugin(kind) for kind in _PLUGINS},
        **{name: result.settings[name] for name in ("type", "access", "retention", "budget", "seed")},
        **{name: result.environment[name] for name in ("device", "dtype")},
        **result.cost.model_dump(),
        "settings": json.dumps(result.settings),
        "finished": result.current_since.replace(tzinfo=None).isoformat(),
    }
    for metric, score in result.scores.items():
        row = shared | {"metric": metric, "held_out": score.held_out and score.held_out.value}
        for name, estimate in (("members", score.members), ("gap", score.gap)):
            if estimate:
                row |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        yield row


def _indexed(database: Path) -> set[str]:
    """The stamps of the files in it; none if it is missing, damaged, or locked by a writer."""
    import duckdb

    try:
        with connect(database) as connection:
            return {stamp for (stamp,) in connection.execute("SELECT DISTINCT stamp FROM history").fetchall()}
    except duckdb.Error:
        return set()


def refresh(home: Path, results: Path | None = None) -> list[str]:
    """Bring the index up to date, and return a line for each file that could not be read.

    The work is done on a copy that then takes its place, so a process that has it open is no obstacle.
    """
    from filelock import FileLock

    database, folder = home / DATABASE, results or home / "results"
    with FileLock(home / "leaderboard.lock"):
        files = {
            f"{_LAYOUT}/{status.st_size}/{status.st_mtime_ns}/{path.name}/{path.parent}": path
            for path in folder.rglob("*.json")
            if (status := path.stat())
        }
        indexed = _indexed(database)
        if indexed and indexed == files.keys():
            return []
        kept = indexed & files.keys()
        problems = []
        with replacing(database) as copy:
            if kept:
                shutil.copyfile(database, copy)
            new = copy.with_suffix(".rows")
            try:
                with new.open("w", encoding="utf-8") as lines:
                    for stamp in files.keys() - kept:
                        source = {"stamp": stamp, "file": files[stamp].relative_to(folder).as_posix()}
                        try:
                            lines.writelines(
                                [json.dumps(row | source) + "\n" for row in _rows(load(files[stamp]))]
                            )
                        except ResultError as error:
                            problems.append(f"left out of the leaderboard: {error}")
                with connect(copy, read_only=False) as connection:
                    if kept:
                        connection.execute(
                            "DELETE FROM history WHERE stamp IN (SELECT unnest(?))", [[*indexed - kept]]
                        )
                    else:
                        connection.execute(_SCHEMA)
                    connection.execute(
                        "INSERT INTO history FROM read_json(?, format = 'newline_delimited', columns = ?)",
                        [str(new), _COLUMNS],
                    )
            finally:
                new.unlink(missing_ok=True)
    return sorted(problems)
