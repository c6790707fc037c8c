"""The `leakbench` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leakbench.cli import contributing, data, planning, results, upkeep
from leakbench.cli.data import Columns, parse_columns
from leakbench.common.errors import LeakbenchError

app = typer.Typer(
    help="How much of its training data can be got back out of a fine-tuned language model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command()
def audit(
    model: Annotated[str, Argument(help="A checkpoint's or an adapter's folder, or a hub name.")],
    data: Annotated[str, Option(help="The file that it was trained on.")],
    held_out: Annotated[str | None, Option(help="Records from the same source that it never saw.")] = None,
    base: Annotated[str | None, Option(help="The model that it was tuned from.")] = None,
    template: Annotated[str | None, Option(help="chat, alpaca, or a string with {instruction}.")] = None,
    targets: Annotated[str, Option(help="How many records to attack, or `all`.")] = "256",
    column: Columns = None,
    group: Annotated[str | None, Option(help="A column, such as a user id, to sample by.")] = None,
    allow: Annotated[list[str] | None, Option(help="Text that may come out.")] = None,
    pattern: Annotated[list[str] | None, Option(help="A regular expression for your own secrets.")] = None,
    save_in: Annotated[Path, Option(help="The folder for the scenario.")] = Path("scenarios"),
    fresh: Annotated[bool, Option("--fresh", help="Ignore stored results.")] = False,
) -> None:
    """Audit a checkpoint, and save the scenario for CI.

    Exits with 0 for a pass, 1 for a failed or inconclusive gate, and 2 when no audit could be made.
    """
    from leakbench.cli.audit import Audit

    job = Audit(
        model,
        data,
        held_out,
        base,
        template,
        targets,
        parse_columns(column),
        group,
        allow or (),
        pattern or (),
    )
    code, report = job.run(save_in, fresh)
    print("\n".join(report))
    raise typer.Exit(code)


for group in (data, planning, results, contributing, upkeep):
    app.add_typer(group.app)


def main() -> None:
    """Run the command line. Any error exits with 2, so that it is never taken for a verdict."""
    try:
        app()
    except (LeakbenchError, OSError) as error:
        print(f"leakbench: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)
