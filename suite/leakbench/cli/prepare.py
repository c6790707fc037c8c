"""`leakbench prepare`: writes a training file again, deduplicated and without its personal values."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leakbench.cli.data import Columns, Encoding, parse_columns
from leakbench.common.errors import LeakbenchError
from leakbench.common.sources import DataSource
from leakbench.text.duplicates import SIMILARITY

app = typer.Typer()


@app.command()
def prepare(
    file: Annotated[str, Argument(help="The training file, or a folder or a quoted pattern of shards.")],
    out: Annotated[
        Path, Option(help="The file to write, in the same format; for shards, also a new folder.")
    ],
    column: Columns = None,
    encoding: Encoding = None,
    group: Annotated[str | None, Option(help="The column that says whose record it is.")] = None,
    values: Annotated[
        Path | None, Option(help="A table of personal values, with a subject to a row.")
    ] = None,
    pattern: Annotated[list[str] | None, Option(help="A regular expression for your own secrets.")] = None,
    allow: Annotated[list[str] | None, Option(help="Text that may stay.")] = None,
    no_scrub: Annotated[bool, Option("--no-scrub", help="Leave personal values in.")] = False,
    no_dedup: Annotated[bool, Option("--no-dedup", help="Leave duplicates in.")] = False,
    similarity: Annotated[
        float, Option(help="Answers that share this much of their three-word phrases are near-duplicates.")
    ] = SIMILARITY,
    drop: Annotated[
        list[Path] | None, Option(help="Drop the subjects that this file of `audit --json` names.")
    ] = None,
    held_out: Annotated[Path | None, Option(help="Split some subjects off, and write them here.")] = None,
    held_out_share: Annotated[
        float | None, Option(help="The share of the records to hold out.  [default: 0.2]")
    ] = None,
    seed: Annotated[int, Option(help="Decides which subjects are held out.")] = 0,
    canaries: Annotated[
        Path | None, Option(help="Plant canaries, and write their private manifest here.")
    ] = None,
    dose: Annotated[
        list[int] | None, Option(min=1, help="Plant canaries in this many copies.  [default: 1, 4 and 16]")
    ] = None,
    per_dose: Annotated[
        int | None, Option(min=1, help="Plant about this many canaries at each dose.  [default: 20]")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace an earlier held-out file or manifest.")] = False,
) -> None:
    """Write a training file again in its own format, deduplicated and with personal values scrubbed."""
    from leakbench.control.splits import HELD_OUT_SHARE
    from leakbench.prepare.steps import DOSES, PER_DOSE, Plan
    from leakbench.prepare.steps import prepare as run

    if not 0 < similarity <= 1:
        raise LeakbenchError("--similarity is over 0 and at most 1")
    if held_out_share is not None and not (held_out and 0 < held_out_share < 1):
        raise LeakbenchError("--held-out-share lies between 0 and 1, and needs --held-out FILE")
    if (dose or per_dose) and not canaries:
        raise LeakbenchError("--dose and --per-dose need --canaries FILE, for the manifest")
    if no_scrub and (pattern or allow):
        raise LeakbenchError("--pattern and --allow say what to scrub, so leave them out with --no-scrub")
    plan = Plan(
        DataSource.find(file, Path.cwd()),
        out.expanduser(),
        parse_columns(column),
        group,
        encoding,
        values.expanduser() if values else None,
        pattern or (),
        allow or (),
        scrub=not no_scrub,
        similarity=None if no_dedup else similarity,
        audits=drop or (),
        held_out=held_out.expanduser() if held_out else None,
        share=held_out_share or HELD_OUT_SHARE,
        seed=seed,
        manifest=canaries.expanduser() if canaries else None,
        doses=dose or DOSES,
        per_dose=per_dose or PER_DOSE,
        force=force,
    )
    print(*run(plan), sep="\n")
