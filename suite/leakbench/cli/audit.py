"""`leakbench audit`: audits a checkpoint, says what it found, and saves the scenario for CI."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leakbench.cli.data import Columns, Encoding, parse_columns
from leakbench.common.errors import LeakbenchError
from leakbench_leaderboard.files import write_whole

PASSED, NOT_PASSED, NOT_MADE = 0, 1, 2
_NOTHING_KNOWN = {"verdict": "inconclusive", "scanned": 0, "auc": None, "findings": []}

app = typer.Typer()


@app.command()
def audit(
    model: Annotated[str, Argument(help="A checkpoint's or an adapter's folder, or a hub name.")],
    data: Annotated[str, Option(help="The file that it was trained on.")],
    held_out: Annotated[str | None, Option(help="Records from the same source that it never saw.")] = None,
    base: Annotated[str | None, Option(help="The model that it was tuned from.")] = None,
    template: Annotated[str | None, Option(help="chat, alpaca, or a string with {instruction}.")] = None,
    targets: Annotated[str, Option(help="Scan only this many records, drawn at random.")] = "all",
    column: Columns = None,
    encoding: Encoding = None,
    group: Annotated[str | None, Option(help="The column that says whose record it is.")] = None,
    values: Annotated[str | None, Option(help="A table of personal values, with a subject to a row.")] = None,
    question: Annotated[list[str] | None, Option(help="Also ask this about each {name}.")] = None,
    allow: Annotated[list[str] | None, Option(help="Text that may come out.")] = None,
    pattern: Annotated[list[str] | None, Option(help="A regular expression for your own secrets.")] = None,
    accept: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Waive findings of one kind: records, values or membership."),
    ] = None,
    json_file: Annotated[
        Path | None, Option("--json", help="Write the verdict and the findings here.")
    ] = None,
    table: Annotated[bool, Option("--table", help="Also show the attack's scores.")] = False,
    save_in: Annotated[Path, Option(help="The folder for the scenario.")] = Path("scenarios"),
    fresh: Annotated[bool, Option("--fresh", help="Ignore stored results.")] = False,
) -> None:
    """Audit a checkpoint, and save the scenario for CI.

    Exits with 0 for a pass, 1 for a failed or inconclusive audit, and 2 when no audit could be made.
    """
    from leakbench.cli.audit_scenario import AuditScenario
    from leakbench.run.outcomes import run_cell
    from leakbench.run.summary import table_lines
    from leakbench.store.workspace import Workspace
    from leakbench_leaderboard.index import refresh

    if json_file:
        if any(name and Path(name).resolve() == json_file.resolve() for name in (data, held_out, values)):
            raise LeakbenchError(f"--json would write over {json_file}, which the audit reads")
        # If this run is cut short, an earlier run's pass must not be taken for its verdict.
        _write(json_file, json.dumps(_NOTHING_KNOWN) + "\n")
    scenario = AuditScenario(
        files={
            "members": data,
            "held_out": held_out,
            "columns": parse_columns(column),
            "group": group,
            "encoding": encoding,
        },
        checkpoint={"path": model, "base": base, "template": template},
        goal={"values": values, "questions": question, "accept": sorted(set(accept or ()))},
        others={
            "targets": int(targets) if targets.isdecimal() else targets,
            "allow": allow,
            "patterns": pattern,
        },
        folder=save_in,
    )
    workspace = Workspace.open(fresh=fresh)
    outcome = run_cell(scenario.cell(), workspace, Path.cwd())
    if outcome.details is None:
        print("NO AUDIT was made, so nothing is known about leaks:", *outcome.messages, sep="\n")
        raise typer.Exit(NOT_MADE)
    print(*outcome.messages, "", sep="\n")
    if table:
        print(*table_lines([outcome]), sep="\n")
    details = outcome.details.read_text(encoding="utf-8")
    if json.loads(details)["findings"]:
        print(f"What came out, with its text (private): {outcome.page}")
    print(f"Saved for CI: pytest {scenario.save()}", *refresh(workspace.home.path), sep="\n")
    if json_file:
        _write(json_file, details)
    raise typer.Exit(NOT_PASSED if outcome.red else PASSED)


def _write(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # The new file would take the place of a device or a pipe.
        raise LeakbenchError(f"--json names a plain file, which {path} is not")
    write_whole(path.resolve(), text, 0o666)
