"""Commands that read results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leakbench.common.errors import LeakbenchError
from leakbench_leaderboard.files import home_folder, results_in, write_whole
from leakbench_leaderboard.formats import Format, write
from leakbench_leaderboard.reading import Filters, QueryError, Reader, Run, opened, reference_folder

app = typer.Typer()

Style = Annotated[Format, Option("--format")]
Limit = Annotated[
    int | None, Option(min=0, help="At most this many rows; 0 for all. Tables and Markdown stop at 500.")
]
Results = Annotated[Path | None, Option(help="Read this folder of result files, not the home's.")]
Reference = Annotated[bool, Option("--reference", help="Read the reference results, not the home's.")]
Metrics = Annotated[list[str] | None, Option(help="Only this metric; `main` is each cell's main one.")]
Only = Annotated[list[str] | None, Option(help="Only results with this one. May be repeated.")]
Where = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="Only rows of `scores` with this value.")
]


def _run(results: Path | None, reference: bool = False) -> Run:
    if results and reference:
        raise LeakbenchError("give --results or --reference, not both")
    if reference:
        return Run(reference_folder())
    home = home_folder()
    results = results_in(results) if results else home / "results"
    return Run(results, home if results.resolve() == (home / "results").resolve() else None)


def _filters(where: list[str] | None, **named: list[str] | None) -> Filters:
    filters = {name: list(values or ()) for name, values in named.items()}
    for pair in where or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise LeakbenchError(f"--where takes COLUMN=VALUE, such as domain=math, not {pair!r}")
        filters.setdefault(name, []).append(value)
    return filters


@contextmanager
def _reading(filters: Filters, *runs: Run) -> Iterator[Reader]:
    try:
        with opened(*runs) as reader:
            reader.narrow(filters)
            yield reader
    except QueryError as error:
        raise LeakbenchError(str(error)) from None


@app.command()
def board(
    style: Style = "table",
    defenses: Annotated[
        bool, Option("--defenses", help="Rank defenses, each by the strongest attack against it.")
    ] = False,
    metric: Metrics = None,
    scenario: Only = None,
    attack: Only = None,
    defense: Only = None,
    where: Where = None,
    limit: Limit = None,
    results: Results = None,
    reference: Reference = False,
) -> None:
    """Show the leaderboard."""
    from leakbench_leaderboard.board import show_attacks, show_defenses

    filters = _filters(where, metric=metric, scenario=scenario, attack=attack, defense=defense)
    with _reading(filters, _run(results, reference)) as reader:
        (show_defenses if defenses else show_attacks)(reader, style, limit)


@app.command()
def report(
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    metric: Metrics = None,
    scenario: Only = None,
    attack: Only = None,
    defense: Only = None,
    where: Where = None,
    results: Results = None,
    reference: Reference = False,
) -> None:
    """Write the leaderboard as one page that needs no network."""
    from leakbench_leaderboard.report.page import page

    if out.exists() and not out.is_file():  # the page would take the place of a device or a pipe
        raise LeakbenchError(f"--out names a plain file, which {out} is not")
    filters = _filters(where, metric=metric, scenario=scenario, attack=attack, defense=defense)
    with _reading(filters, _run(results, reference)) as reader:
        write_whole(out.resolve(), page(reader, filters), 0o666)
    print("wrote", out)


@app.command()
def compare(
    a: Annotated[str, Argument(help="An attack or a defense as the board names it, or a folder of results.")],
    b: Annotated[str, Argument(help="Another of the same kind.")],
    style: Style = "table",
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if run A clearly leaks more, or lacks a cell of B.")
    ] = False,
    each: Annotated[bool, Option("--each", help="A row for each pair of cells, as for two runs.")] = False,
    metric: Metrics = None,
    scenario: Only = None,
    where: Where = None,
    limit: Limit = None,
    results: Results = None,
    reference: Reference = False,
) -> None:
    """Show A less B, record by record, for two methods or two runs."""
    from leakbench_leaderboard.comparison import compare_methods, compare_runs

    filters = _filters(where, metric=metric, scenario=scenario)
    # A plugin's package is often a folder with its attack's name.
    if all(Path(name).is_dir() and not Path(name, "pyproject.toml").exists() for name in (a, b)):
        with _reading(filters, _run(Path(a)), _run(Path(b))) as reader:
            counts = compare_runs(reader, (a, b), style, limit)
        remarks = {
            f"of {a} have other records than in {b}, so they are not paired by record": counts.other_records,
            f"of {a} are not in {b}": counts.only_first,
            f"of {b} are not in {a}": counts.only_second,
            f"of {a} clearly leak more than in {b}, on which --fail-if-worse exits with 1": counts.worse,
        }
        for remark, count in remarks.items():
            if count:
                print(f"{count:,} cells {remark}", file=sys.stderr)
        if fail_if_worse and (counts.worse or counts.only_second):
            raise typer.Exit(1)
    elif fail_if_worse:
        raise LeakbenchError("--fail-if-worse compares two folders of results: the new run, then the old")
    else:
        with _reading(filters, _run(results, reference)) as reader:
            compare_methods(reader, (a, b), each, style, limit)


@app.command()
def sql(
    query: Annotated[str, Argument(help="One SELECT over `scores`, `defenses` or `history`.")],
    style: Style = "table",
    limit: Limit = None,
    results: Results = None,
    reference: Reference = False,
) -> None:
    """Run a read-only query. It can reach no other file and no network."""
    with _reading({}, _run(results, reference)) as reader:
        reader.define_answer(query)
        write(reader, "FROM answer", style, limit)
