"""The leaderboard as a table, Markdown, CSV or JSON."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from leakbench_leaderboard.index import DATABASE, connect

Format = Literal["table", "markdown", "csv", "json"]
Row = dict[str, Any]

# Attacks are ranked against each other only with all else equal, and only by a gap that means something.
_RANKED = """
    SELECT * EXCLUDE (finished, key, settings), strftime(finished, '%Y-%m-%dT%H:%M:%SZ') AS finished,
        CASE WHEN control = 'fair' AND gap IS NOT NULL THEN rank() OVER (
            PARTITION BY scenario, protocol, metric, json_extract(settings, '$.defense')
            ORDER BY gap DESC NULLS LAST
        ) END AS rank
    FROM scores
    WHERE len($metrics::VARCHAR[]) = 0 OR list_contains($metrics::VARCHAR[], metric)
    ORDER BY scenario, metric, type, variant, retention, protocol, defense DESC, rank, cell
"""


def read_board(home: Path, metrics: Sequence[str] = ()) -> list[Row]:
    with connect(home / DATABASE) as connection:
        cursor = connection.execute(_RANKED, {"metrics": list(metrics)})
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _shown(row: Row) -> Row:
    gap = "" if row["gap"] is None else f"{row['gap']:.3f} [{row['gap_low']:.3f}, {row['gap_high']:.3f}]"
    return {
        **{name: row[name] for name in ("cell", "attack", "defense", "metric")},
        "members": _number(row["members"]),
        "held-out": _number(row["held_out"]),
        "gap [95%]": gap + {"unfair": " (unfair control)", "none": "no control"}.get(row["control"], ""),
        "rank": row["rank"] or "",
        "targets": row["targets"],
        "tokens": row["tokens"],
        "seconds": "reused" if row["reused"] else f"{row['seconds']:.1f}",
        "protocol": row["protocol"][:6],
    }


def _inert(value: object) -> object:
    """Text that a spreadsheet will not take for a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value
    )


def render(rows: Sequence[Row], style: Format) -> str:
    if style == "json":
        return json.dumps(rows, indent=1)
    if style == "csv":
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([*(row.keys() for row in rows[:1]), *(map(_inert, row.values()) for row in rows)])
        return text.getvalue().rstrip("\n")
    from tabulate import tabulate

    shown = [_shown(row) for row in rows]
    for row in shown:
        for name in ("cell", "attack", "defense", "metric"):
            row[name] = "".join(character if character.isprintable() else " " for character in row[name])
            if style == "markdown":
                row[name] = re.sub(r"([\\`*_\[\]|<>&~])", r"\\\1", row[name])
    return tabulate(shown, "keys", "github" if style == "markdown" else "simple", disable_numparse=True)
