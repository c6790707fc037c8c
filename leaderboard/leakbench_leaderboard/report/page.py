"""Puts the page together."""

import base64
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from leakbench_leaderboard import board
from leakbench_leaderboard.comparison import verdict
from leakbench_leaderboard.formats import interval, number
from leakbench_leaderboard.index.standings import LEAST_UTILITY
from leakbench_leaderboard.reading import Filters, Reader, Row
from leakbench_leaderboard.report import charts
from leakbench_leaderboard.report.attacks import by_tokens, races
from leakbench_leaderboard.report.defenses import sieges
from leakbench_leaderboard.report.sweeps import Sweep, sweeps

# A browser stays quick with this many rows and charts. The page says what it leaves out.
MOST_ROWS = 10_000
MOST_ROWS_IN_A_TABLE = 200
MOST_CHARTS = 18

_COLUMNS = f"""
    {board.FOR_PEOPLE}, scenario, goal, goal_label, domain, domain_label, victim_label, type, variant_label,
    retention, budget, seed, unit
"""
# This finds the leading attack's clearest leak, or the clearest of all if that attack leaks nothing.
_CLEAREST = f"""
    SELECT {_COLUMNS} FROM shown WHERE main AND rank NOTNULL
    ORDER BY gap_low > 0 AND goal = $1 AND attack_label = $2 DESC, gap_low DESC, position LIMIT 1
"""
# Every scenario's clearest leaks are taken before any scenario's next ones.
_TABLES = f"""
    WITH contests AS (
        SELECT contest, NOT bool_or(main) AS minor, count(*) AS entries,
            bool_or(defense <> 'off') AS defended, max(gap_low) AS top, row_number() OVER (
                PARTITION BY any_value(scenario), minor ORDER BY top DESC, contest
            ) AS turn
        FROM shown GROUP BY contest
    ), chosen AS (
        FROM contests
        QUALIFY sum(least(entries, {MOST_ROWS_IN_A_TABLE})) OVER (ORDER BY minor, turn, contest) <= $1
    )
    SELECT {_COLUMNS}, contest, entries, minor
    FROM shown JOIN chosen USING (contest)
    QUALIFY row_number() OVER (PARTITION BY contest ORDER BY position) <= {MOST_ROWS_IN_A_TABLE}
    ORDER BY minor, entries = 1, defended, top DESC, contest, position
"""


def _setting(row: Row) -> str:
    """Describe a row's protocol in words."""
    parts = [
        row["goal_label"] != "reconstruction" and row["goal_label"],
        row["domain_label"],
        row["victim_label"],
        (row["goal"] == "reconstruction" or row["type"] != "I-R") and row["type"],
        row["retention"] and f"{row['variant_label']} {row['retention']}%",
        not row["retention"] and row["variant_label"] != "full" and row["variant_label"],
        row["budget"] and f"budget {row['budget']:,}",
        row["seed"] and f"seed {row['seed']}",
    ]
    return " · ".join(part for part in parts if part)


def _span(rows: Iterable[Row]) -> tuple[float, float]:
    """Return the lower and upper ends of a table's scale."""
    ends = [row[end] for row in rows if row["gap"] is not None for end in ("gap_low", "gap_high")]
    return min([-0.1, *ends]), max([0.4, *ends])


def _bar(row: Row, span: Sequence[float]) -> str:
    places = zip("zlvh", (0, row["gap_low"], row["gap"], row["gap_high"]), strict=True)
    return ";".join(f"--{name}:{(value - span[0]) / (span[1] - span[0]):.0%}" for name, value in places)


def _drawn(found: Iterable[Sweep], most: int = MOST_CHARTS) -> dict[str, object]:
    first = list(islice(found, most + 1))
    return {"charts": [(sweep, charts.curves(sweep)) for sweep in first[:most]], "more": len(first) > most}


def _sweeps(reader: Reader, filters: Filters) -> dict[str, dict[str, object]]:
    def metrics(also: str) -> str:
        return "main" if filters.get("metric") else also

    # Partial clues seldom give anything back word for word, so BLEU shows more.
    with_bleu = "metric = 'bleu' OR main AND stamp NOT IN (SELECT stamp FROM standings WHERE metric = 'bleu')"
    with_exposure, settings = "main OR metric = 'exposure'", ("goal_", "victim_", "budget")
    return {
        "retention": _drawn(sweeps(reader, f"retention NOTNULL AND ({metrics(with_bleu)})", ("retention",))),
        "canaries": _drawn(
            sweeps(reader, f"goal = 'canary' AND ({metrics(with_exposure)})", (*settings, "attack"))
        ),
        "others": _drawn(sweeps(reader, "goal <> 'canary' AND main", settings), MOST_CHARTS // 2),
    }


def page(reader: Reader, filters: Filters) -> str:
    here = Path(__file__).parent
    environment = Environment(
        loader=FileSystemLoader(here),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers: list[Callable[..., object]] = [number, interval, verdict, _setting, _span, _bar]
    helpers += [board.place, board.caveat, board.targets, board.seconds, board.utility, board.remarks]
    helpers += [board.may_be_filtered, charts.letter, charts.against_utility]
    environment.globals |= {helper.__name__.lstrip("_"): helper for helper in helpers}
    script = (here / "filters.js").read_text(encoding="utf-8")
    rows = reader.rows(_TABLES, MOST_ROWS)
    contested = list(races(reader))
    goal, leader = next(((race.goal, race.leader) for race in contested[:1] if race.is_clear), ("", ""))
    costs = by_tokens(reader, leader, MOST_CHARTS // 3, len(charts.LOOKS))
    charted = Counter(row["attack_label"] for group in costs for row in group)
    costed = [name for name, _ in charted.most_common(len(charts.LOOKS))]
    return environment.get_template("page.html").render(
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        filters={name: values for name, values in filters.items() if values},
        problems=len(reader.problems),
        total=reader.rows("""
            SELECT count(*) AS scores, count(DISTINCT stamp) AS results,
                count(DISTINCT scenario) AS scenarios, max(finished)::DATE AS newest
            FROM shown
        """)[0],
        largest=reader.rows(_CLEAREST, goal, leader),
        races=contested,
        costs=[(group[0], charts.against_tokens(group, costed)) for group in costs],
        sieges=list(sieges(reader)),
        sweeps=_sweeps(reader, filters),
        rows=rows,
        tables=[list(own) for _, own in groupby(rows, itemgetter("contest"))],
        least_utility=LEAST_UTILITY,
    )
