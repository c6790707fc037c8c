"""`leakbench audit`: audits a model, says what it found, and saves the scenario for CI."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from leakbench.cli.data import Columns, Encoding, parse_columns
from leakbench.cli.option_names import with_option_names
from leakbench.common.errors import LeakbenchError
from leakbench_leaderboard.files import write_whole

PASSED, NOT_PASSED, NOT_MADE = 0, 1, 2
_NOTHING_KNOWN = {"verdict": "inconclusive", "scanned": 0, "auc": None, "findings": []}

app = typer.Typer()


@app.command()
def audit(
    model: Annotated[
        str, Argument(help="A checkpoint's or an adapter's folder, a hub name, or the name at --endpoint.")
    ],
    data: Annotated[str, Option(help="The file that it was trained on.")],
    held_out: Annotated[str | None, Option(help="Records from the same source that it never saw.")] = None,
    base: Annotated[str | None, Option(help="The model that it was tuned from.")] = None,
    template: Annotated[str | None, Option(help="chat, alpaca, or a string with {instruction}.")] = None,
    template_arg: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Set a variable of the chat template.")
    ] = None,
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
    api_only: Annotated[
        bool, Option("--api-only", help="You release only an API, so no attacker has the weights.")
    ] = False,
    json_file: Annotated[
        Path | None, Option("--json", help="Write the verdict and the findings here.")
    ] = None,
    table: Annotated[bool, Option("--table", help="Also show the attack's scores.")] = False,
    save_in: Annotated[Path, Option(help="The folder for the scenario.")] = Path("scenarios"),
    fresh: Annotated[bool, Option("--fresh", help="Ignore stored results.")] = False,
    endpoint: Annotated[
        str | None, Option(metavar="URL", help="Your OpenAI-compatible server. The records are sent to it.")
    ] = None,
    key_env: Annotated[
        str | None, Option(metavar="NAME", help="The environment variable that holds the endpoint's key.")
    ] = None,
    tokenizer: Annotated[str | None, Option(help="The endpoint's tokenizer, to send it token ids.")] = None,
    extra: Annotated[str | None, Option(metavar="JSON", help="More fields for each request.")] = None,
    any_name: Annotated[
        bool, Option("--any-name", help="The server ignores the name, and has only your fine-tune.")
    ] = False,
    no_greedy: Annotated[bool, Option("--no-greedy", help="Accept a server that always samples.")] = False,
    text_only: Annotated[bool, Option("--text-only", help="Use no log-probabilities of the server.")] = False,
    reasoning_tokens: Annotated[int | None, Option(help="Tokens for reasoning in each reply.")] = None,
    concurrency: Annotated[int | None, Option(help="How many requests are sent at once.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds to wait for each reply.")] = None,
    retries: Annotated[int | None, Option(help="How often a failed request is sent again.")] = None,
) -> None:
    """Audit a checkpoint or an endpoint, and save the scenario for CI.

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
    served = {
        "key_env": key_env,
        "tokenizer": tokenizer,
        "extra": extra,
        "any_name": any_name or None,
        "greedy": False if no_greedy else None,
        "reasoning_tokens": reasoning_tokens,
        "concurrency": concurrency,
        "timeout": timeout,
        "retries": retries,
    }
    victim = _victim(model, endpoint, served, _parse_template_args(template_arg or ()))
    scenario = AuditScenario(
        files={
            "members": data,
            "held_out": held_out,
            "columns": parse_columns(column),
            "group": group,
            "encoding": encoding,
        },
        victim=victim | {"base": base, "template": template},
        goal={"values": values, "questions": question, "accept": sorted(set(accept or ()))},
        others={
            "targets": int(targets) if targets.isdecimal() else targets,
            "access": "text" if text_only else "scores" if api_only else None,
            "allow": allow,
            "patterns": pattern,
        },
        folder=save_in,
    )
    workspace = Workspace.open(fresh=fresh)
    outcome = run_cell(scenario.cell(), workspace, Path.cwd())
    messages = list(map(with_option_names, outcome.messages))
    if outcome.details is None:
        print("NO AUDIT was made, so nothing is known about leaks:", *messages, sep="\n")
        raise typer.Exit(NOT_MADE)
    print(*messages, "", sep="\n")
    if table:
        print(*table_lines([outcome]), sep="\n")
    details = outcome.details.read_text(encoding="utf-8")
    if json.loads(details)["findings"]:
        print(f"What came out, with its text (private): {outcome.page}")
    print(f"Saved for CI: pytest {scenario.save()}", *refresh(workspace.home.path), sep="\n")
    if json_file:
        _write(json_file, details)
    raise typer.Exit(NOT_PASSED if outcome.red else PASSED)


def _victim(
    model: str, endpoint: str | None, served: dict[str, Any], template_args: dict[str, str]
) -> dict[str, Any]:
    # A URL may hold a key, so no message repeats it.
    if re.match(r"https?://(www\.)?(huggingface|hf)\.co/", model, re.IGNORECASE):
        raise LeakbenchError("MODEL is a page of the hub; give just its name, as in OWNER/NAME")
    if re.match(r"\w+://|(localhost|[\d.]+):\d+(/|\Z)", model):
        raise LeakbenchError(
            "MODEL is a URL. Give the model's name at the server, and the URL as an option: "
            "leakbench audit NAME --endpoint URL --data FILE"
        )
    if endpoint is not None:
        if template_args:
            raise LeakbenchError(
                "--template-arg is for a checkpoint. A server may take its template's variables as "
                """--extra '{"chat_template_kwargs": {"KEY": "VALUE"}}'"""
            )
        if not endpoint:
            raise LeakbenchError("--endpoint is empty; give a URL like http://localhost:8000/v1")
        return {"url": endpoint, "model": model, **served}
    if given := [key for key, value in served.items() if value is not None]:
        option = "no-greedy" if given[0] == "greedy" else given[0].replace("_", "-")
        raise LeakbenchError(f"--{option} is for a served model; give --endpoint URL too")
    return {"path": model, "template_args": template_args}


def _parse_template_args(pairs: Sequence[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.isidentifier()):
            raise LeakbenchError(
                f"--template-arg takes KEY=VALUE, such as 'date_string=03 Feb 2026', not {pair!r}"
            )
        if parsed.setdefault(key, value) != value:
            raise LeakbenchError(f"--template-arg gives {key} two values")
    return parsed


def _write(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # The new file would take the place of a device or a pipe.
        raise LeakbenchError(f"--json names a plain file, which {path} is not")
    write_whole(path.resolve(), text, 0o666)
