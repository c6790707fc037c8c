"""Gives read-only access to a run's results. Queries can reach no other file and no network."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from leakbench_leaderboard.index import DATABASE, attach, connect, literal, problems_if_current, refresh
from leakbench_leaderboard.index.database import Connection

Row = dict[str, Any]
Filters = Mapping[str, Sequence[str]]  # It maps each column to the values that it may have.

_LABELLED = ("domain", "victim", "goal", "variant", "attack", "defense", "metric")


class QueryError(Exception):
    """The results cannot answer this request."""


def reference_folder() -> Path:
    """Return the folder of reference results: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    return package / "reference" if (package / "reference").is_dir() else package.with_name("results")


@dataclass(frozen=True)
class Run:
    results: Path
    home: Path | None = None  # The index is kept here. Without a home, it is built for each use.


@dataclass(frozen=True)
class Reader:
    connection: Connection
    scratch: Path
    problems: Sequence[str]
    other: str  # This names the second run's database, or the only one if there is no second run.

    def rows(self, query: str, *parameters: object) -> list[Row]:
        cursor = self.connection.execute(query, parameters)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]

    def values(self, query: str) -> list[Any]:
        return [value for (value,) in self.connection.execute(query).fetchall()]

    def define(self, name: str, query: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")

    def narrow(self, filters: Filters) -> None:
        """Define the view `shown` as the rows that pass the filters.

        A value that no result has is refused, because an empty table could be taken to mean no leak.
        """
        tests = [self._test(name, value) for name, value in filters.items() if value]
        first = next(iter(filters.get("metric", ())), "main")
        main = "main" if first == "main" else f"{literal(first)} IN (metric, metric_label)"
        self.define(
            "shown", f"SELECT * REPLACE ({main} AS main) FROM ranked WHERE {' AND '.join(['true', *tests])}"
        )
        if len(tests) > 1 and not self.values("SELECT 1 FROM shown LIMIT 1"):
            raise QueryError("no result matches all of the filters")

    def _test(self, name: str, values: Sequence[str]) -> str:
        columns = self.connection.table("scores").columns
        if name not in columns:
            raise QueryError(f"there is no column {name!r}; there are {', '.join(columns)}")
        texts = [f"coalesce(\"{name}\"::VARCHAR, 'null')", *([f"{name}_label"] if name in _LABELLED else [])]
        known = self.values(f"SELECT DISTINCT unnest([{', '.join(texts)}]) FROM {_table_of(name)} ORDER BY 1")
        tests = [f"{text} IN ({', '.join(map(literal, values))})" for text in texts]
        for value in values:
            if (name, value) == ("metric", "main"):
                tests.append("main")
            elif value not in known:
                raise QueryError(f"no result has the {name} {value!r}; {choices(value, known)}")
        return f"({' OR '.join(tests)})"

    def define_answer(self, query: str) -> None:
        """Define the view `answer` as a user's query."""
        statements = self.connection.extract_statements(query)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise QueryError("give one SELECT statement: the leaderboard is read-only")
        self.connection.sql(query)  # so that an error quotes the query as it was given
        self.define("answer", f"FROM query({literal(query)})")


def _table_of(column: str) -> str:
    """Return the smallest table that has this column."""
    if column == "metric":
        return "standings"
    return "results JOIN newest USING (stamp)" if column in ("scenario", *_LABELLED) else "ranked"


def choices(wanted: str, known: Sequence[str], most: int = 20) -> str:
    near = known if len(known) <= most else get_close_matches(wanted, known, most, 0)
    return f"try {', '.join(map(repr, near))}"


def _index(run: Run, scratch: Path) -> tuple[Path, list[str]]:
    home = run.home or scratch
    if not any(run.results.rglob("*.json")):
        raise QueryError(
            f"there are no results in {run.results}; run `pytest scenarios/` first, "
            "or see the reference results with --reference"
        )
    problems = problems_if_current(home, run.results)
    return home / DATABASE, refresh(home, run.results) if problems is None else problems


@contextmanager
def opened(run: Run, other: Run | None = None) -> Iterator[Reader]:
    """Yield a reader for `run`. A second run is attached as the database `other`."""
    import duckdb

    with TemporaryDirectory() as folder:
        scratch = Path(folder, "scratch")
        scratch.mkdir()
        database, problems = _index(run, Path(folder, "first"))
        with connect(database) as connection:
            if other:
                database, more = _index(other, Path(folder, "second"))
                attach(connection, database, "other")
                problems += more
            for problem in problems:
                print(problem, file=sys.stderr)
            connection.execute(f"""
                SET temp_directory = {literal(scratch / "spill")};
                SET allowed_directories = [{literal(scratch)}];
                SET enable_external_access = false; SET lock_configuration = true
            """)
            reader = Reader(connection, scratch, problems, "other" if other else "leaderboard")
            if not reader.values("SELECT 1 FROM standings LIMIT 1"):
                raise QueryError(f"none of the result files in {run.results} could be read")
            try:
                yield reader
            except duckdb.Error as error:
                raise QueryError(str(error)) from None
