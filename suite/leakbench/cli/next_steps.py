"""The commands that follow from an audit's findings. Each works as it is printed, in the same folder."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from leakbench.audit.findings import FACT
from leakbench.audit.marking import places
from leakbench.audit.saved import SavedAudit, read_audit
from leakbench.audit.spans import SPAN
from leakbench.audit.subjects import Subjects
from leakbench.cli.checkpoints import checkpoints_in
from leakbench.cli.command_lines import CommandLines
from leakbench.cli.data import parse_columns
from leakbench.common.records import Record
from leakbench.common.sources import DataSource
from leakbench.data.corpus import read_source
from leakbench.data.token_ids import TokenIdsError

MOST_DROPPED = 0.5  # If more of the records leak than this, the training is at fault, and not those records.
FEWEST_TO_SPLIT = 10  # With fewer subjects left, none are held out.
_SHARED_OPTIONS = ("--column", "--encoding", "--group", "--values", "--pattern", "--allow")


def next_steps(model: str, details: Path, commands: CommandLines, suggest_checkpoints: bool) -> list[str]:
    audit, given = read_audit(details), commands.given
    failing = {each.kind for each in audit.in_data} - set(given.get("--accept", ()))
    lines = [*_cleaning(model, audit, details, failing, commands)] if failing - {"membership"} else []
    if suggest_checkpoints and failing - {"values"} and "--endpoint" not in given:
        lines += _earlier_checkpoints(model, commands)
    return ["Commands for that", *(f"  {line}" for line in lines), ""] if lines else []


def _cleaning(
    model: str, audit: SavedAudit, details: Path, failing: set[str], commands: CommandLines
) -> Iterator[str]:
    given = commands.given
    source = DataSource.find(given["--data"], Path.cwd())
    if source.path is None:
        yield "# Only a file can be prepared, so save the data set with to_parquet first."
        return
    columns = parse_columns(given.get("--column"))
    try:
        records = read_source(source, columns, given.get("--group"), given.get("--encoding")).records
    except TokenIdsError:
        yield "# Only text can be prepared, so start from the file that these token ids were made from."
        return
    subjects = Subjects(records)
    rest = _without_findings(records, subjects, audit)
    beyond_scrubbing = "records" in failing or not {SPAN, FACT}.isdisjoint(audit.found["values"])
    # Rows that share a line cannot be told apart without their groups.
    can_drop = "--group" in given or len({(r.source, r.line) for r in records}) == len(records)
    drop = beyond_scrubbing and can_drop and len(rest) >= (1 - MOST_DROPPED) * len(records)
    if not (drop or "values" in failing or any(record.repeats for record in records)):
        return
    name = source.path.name if source.path.exists() else "shards"  # A pattern of shards gets a folder.
    out = _new_name("clean", name)
    # Held-out records that were not scrubbed like the members would be no fair control.
    split = len(set(map(subjects.of, rest if drop else records))) >= FEWEST_TO_SPLIT
    held_out = _new_name("held-out", name) if split else None
    options = {option: given.get(option) for option in _SHARED_OPTIONS}
    options |= {"--drop": given.get("--json", details) if drop else None, "--held-out": held_out}
    steps = ["scrub values", "remove duplicates"]
    steps += ["drop the subjects that leaked"] if drop else []
    steps += ["hold out a new control"] if split else []
    yield f"# Write the data again: {', '.join(steps)}."
    yield commands.line("leakbench prepare", given["--data"], {"--out": out, **options})
    if not split and "--held-out" in given:
        held_out = _new_name("clean", Path(given["--held-out"]).name)
        alike = options | {"--drop": None, "--pattern": None, "--out": held_out}
        yield "# Clean the control alike, or it could be told from the members."
        yield commands.line("leakbench prepare", given["--held-out"], alike)
    # The old model could pass on the scrubbed data, so the next audit must not find it under this name.
    retrained = f"{model}-retrained"
    if "--endpoint" not in given:
        retrained = f"./{_new_name('retrained', Path(model).resolve().name)}"
    yield f"# Train again from the base on that file, and name the model {shlex.quote(retrained)}. Then:"
    # The first file has all that must no longer come out. The clean one has no canaries.
    earlier = given.get("--earlier-data", given["--data"])
    changes = {"--data": out, "--earlier-data": earlier, "--canaries": None, "--checkpoints": None}
    if held_out:
        changes["--held-out"] = held_out
    for output in {"--json", "--report"} & given.keys():
        changes[output] = _new_name("retrained", Path(given[output]).name)
    if "--json" in given:
        changes["--baseline"] = given.get("--baseline", given["--json"])
    yield commands.audit(retrained, changes)


def _without_findings(records: Sequence[Record], subjects: Subjects, audit: SavedAudit) -> list[Record]:
    """Return the records that `prepare --drop` would keep."""
    found = {(each.file, each.line) for each in audit.in_data}
    named = {subjects.of(record) for record in records if not found.isdisjoint(places([record]))}
    return [record for record in records if subjects.of(record) not in named]


def _new_name(prefix: str, name: str) -> str:
    """Return a name in the current folder that nothing has yet."""
    names = (f"{prefix}-{name}" if n == 1 else f"{prefix}-{n}-{name}" for n in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def _earlier_checkpoints(model: str, commands: CommandLines) -> Iterator[str]:
    for run in (Path(model), Path(model).parent):
        found = checkpoints_in(run)
        if len(found) > 1 and any(each.name.startswith("checkpoint-") for each in found):
            yield "# See whether an earlier checkpoint leaks less:"
            yield commands.audit(str(run), {"--checkpoints": True, "--json": None, "--report": None})
            return
