"""Prints the leaderboard's two tables: attacks, and defenses ranked by the strongest attack on each."""

from collections.abc import Sequence
from pathlib import Path

from leakbench_leaderboard.formats import Format, interval, number, write
from leakbench_leaderboard.reading import QueryError, Reader, Row, Run, opened

FOR_PEOPLE = """
    cell, attack_label, defense_label, metric_label, members, held_out, gap, gap_low, gap_high, control,
    rank, tied, defense, utility, targets, untested, tokens, seconds, reused, protocol
"""
# Filters choose which defenses are shown. Each is still ranked against all the attacks.
SHOWN_DEFENSES = """
    defense_standings SEMI JOIN (SELECT protocol, metric_label, defense_label FROM shown WHERE main)
    USING (protocol, metric_label, defense_label)
"""


def place(row: Row) -> str:
    return f"{row['rank'] or ''}{' (tie)' if row['tied'] else ''}"


def caveat(row: Row) -> str:
    return {"unfair": " (unfair control)", "none": "no control"}.get(row["control"], "")


def targets(row: Row) -> str:
    return f"{row['targets']:,}" + (f" + {row['untested']:,} untested" if row["untested"] else "")


def seconds(row: Row) -> str:
    return "reused" if row["reused"] else number(row["seconds"], 1)


def utility(row: Row) -> str:
    return "" if row["utility"] is None else f"{row['utility']:z.0%}"


def may_be_filtered(defense: Row) -> bool:
    """Say whether a defense seems to work, but only on a metric that changing a few words would defeat."""
    return bool(defense["verbatim_only"] and defense["defense"] != "off" and defense["gap_low"] <= 0)


def remarks(defense: Row) -> str:
    unranked = "utility not measured" if defense["utility"] is None else "too little utility"
    found = [
        not defense["usable"] and f"not ranked: {unranked}",
        defense["measured_by"] != defense["metric"] and f"by {defense['measured_by']}",
        may_be_filtered(defense) and "near_verbatim not measured",
        defense["not_tried"] and f"not tried against {defense['not_tried']}",
        defense["epsilon"] is not None and f"epsilon {defense['epsilon']:.3g}",
    ]
    return "; ".join(remark for remark in found if remark)


def _attack_line(row: Row) -> Row:
    return {
        "cell": row["cell"],
        **{name: row[f"{name}_label"] for name in ("attack", "defense", "metric")},
        "members": number(row["members"]),
        "held-out": number(row["held_out"]),
        "gap [95%]": interval(row, "gap") + caveat(row),
        "rank": place(row),
        "utility": "" if row["defense"] == "off" else utility(row),
        "targets": targets(row),
        "tokens": row["tokens"],
        "seconds": seconds(row),
        "protocol": row["protocol"][:6],
    }


def _defense_line(row: Row) -> Row:
    return {
        "scenario": row["scenario"],
        "protocol": row["protocol"][:6],
        "rank": place(row),
        "defense": row["defense_label"],
        "strongest attack": f"{row['attack_label']} (of {row['attacks']})",
        "metric": row["metric_label"],
        "gap [95%]": interval(row, "gap"),
        "utility": utility(row),
        "remarks": remarks(row),
    }


def _columns(reader: Reader, view: str) -> str:
    return ", ".join(f'"{name}"' for name in reader.connection.table(view).columns if name != "settings")


def show_attacks(reader: Reader, style: Format, limit: int | None) -> None:
    columns = _columns(reader, "scores") if style in ("csv", "json") else FOR_PEOPLE
    write(reader, f"SELECT {columns} FROM shown ORDER BY position", style, limit, _attack_line)


def show_defenses(reader: Reader, style: Format, limit: int | None) -> None:
    if not reader.values(f"SELECT 1 FROM {SHOWN_DEFENSES} LIMIT 1"):
        raise QueryError("none of these results sets an attack against a defense with a fair control")
    reader.define("chosen", f"SELECT *, attack_label AS strongest_attack FROM {SHOWN_DEFENSES}")
    columns = _columns(reader, "defenses") if style in ("csv", "json") else "*"
    order = "count(*) OVER (PARTITION BY contest) DESC, protocol, metric_label, position"
    write(reader, f"SELECT {columns} FROM chosen ORDER BY {order}", style, limit, _defense_line)


def read_board(home: Path, metrics: Sequence[str] = ()) -> list[Row]:
    """Return the rows of `scores` for a home folder, in the leaderboard's order."""
    with opened(Run(home / "results", home)) as reader:
        reader.narrow({"metric": metrics})
        return reader.rows(f"SELECT {_columns(reader, 'scores')} FROM shown ORDER BY position")
