"""Commands that read results."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from leakbench.errors import LeakbenchError
from leakbench_leaderboard.files import home_folder

app = typer.Typer()


@app.command()
def board(
    style: Annotated[Literal["table", "markdown", "csv", "json"], Option("--format")] = "table",
    metric: Annotated[list[str] | None, Option(help="Show only these metrics.")] = None,
    results: Annotated[Path | None, Option(help="Show this folder of result files, not the home's.")] = None,
) -> None:
    """Show the leaderboard."""
    from tempfile import TemporaryDirectory

    from leakbench_leaderboard.board import read_board, render
    from leakbench_leaderboard.index import refresh

    folder = results or home_folder() / "results"
    if not any(folder.rglob("*.json")):
        raise LeakbenchError(f"there are no results in {folder}; run `pytest scenarios/` first")
    with TemporaryDirectory() as scratch:
        home = Path(scratch) if results else home_folder()
        for problem in refresh(home, folder):
            print(problem, file=sys.stderr)
        print(render(read_board(home, metric or ()), style))


@app.command()
def claims(results: Annotated[Path, Argument(help="A folder with the results of scenarios/cpu.")]) -> None:
    """Set the extraction paper's claims beside the results, as Markdown."""
    from leakbench_leaderboard.claims.page import page
    from leakbench_leaderboard.results import ResultError

    try:
        print(page(results))
    except ResultError as error:
        raise LeakbenchError(str(error)) from None
