"""Writes the private page that shows a cell's worst records. Their text is written nowhere else."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from leakbench.api.cell import Settings
from leakbench.api.returns import Noted
from leakbench.common.answers import WITHHELD
from leakbench.common.records import Record
from leakbench.common.targets import Attempt, Row
from leakbench.text.segmentation import normalise
from leakbench.text.token_runs import runs
from leakbench.text.verbatim import WINDOW, shared_spans, spans_of
from leakbench_leaderboard.files import write_whole

SHOWN_RECORDS = 50
SHOWN_BOILERPLATE = 20
BOILERPLATE_TURNS = 4000  # Text that many records share shows up in any sample of this size.
# Boilerplate is in at least this many of the sampled records, and in at least one in 50.
BOILERPLATE_RECORDS = 3


def _marked(text: str, other: str, known: str) -> list[tuple[str, bool]]:
    """Split the text into pieces, and pair each with whether `other` shares it."""
    text = normalise(text.replace(WITHHELD, " [withheld by the server]"))
    if text == normalise(other):
        return [(text, True)]
    edges = [0, *(edge for span in shared_spans(text, other, known) for edge in span), len(text)]
    return [(text[edges[i] : edges[i + 1]], i % 2 == 1) for i in range(len(edges) - 1)]


def _boilerplate(attempts: Sequence[Attempt], allowed: Sequence[str]) -> list[tuple[str, int]]:
    """Return the extracted passages that many records share, each with how often it came out."""
    owners: dict[object, set[int]] = {}
    for target, _ in attempts:
        pieces: Sequence[object] = runs(target.truth, WINDOW) or (normalise(target.truth),)
        for piece in pieces:
            owners.setdefault(hash(piece), set()).add(id(target.record))
    many = max(BOILERPLATE_RECORDS, len({id(target.record) for target, _ in attempts}) / 50)
    found: Counter[str] = Counter()
    for target, guesses in attempts:
        truth = normalise(target.truth)
        common = {run for run in runs(truth, WINDOW) if len(owners[hash(run)]) >= many}
        for guess in guesses if target.member else ():
            if common:
                found.update(
                    truth[a:b].strip() for a, b in spans_of(truth, common & set(runs(guess.text, WINDOW)))
                )
            elif len(owners.get(hash(truth), ())) >= many and normalise(guess.text) == truth:
                found[truth] += 1
    fresh = [item for item in found.most_common() if not any(item[0] in normalise(text) for text in allowed)]
    return fresh[:SHOWN_BOILERPLATE]


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader

    return Environment(loader=PackageLoader("leakbench.run", "pages"), autoescape=True).get_template(
        "evidence.html"
    )


def write_page(
    path: Path,
    title: str,
    attempts: Sequence[Attempt],
    rows: Noted[Row],
    notes: Sequence[str],
    settings: Settings,
) -> list[str]:
    """Write the page, and return a note if it lists boilerplate."""
    hits = [metric.name for metric in settings.metrics if metric.scale in ("hit", "count")]
    worst = sorted(
        (row for row in rows if row.member),
        key=lambda row: (-sum(row.scores.get(name, 0) for name in hits), -sum(row.scores.values())),
    )[:SHOWN_RECORDS]
    turns: dict[Record, list[Attempt]] = {row.record: [] for row in worst}
    for attempt in attempts:
        turns.get(attempt.target.record, []).append(attempt)
    boilerplate = _boilerplate(attempts[:BOILERPLATE_TURNS], settings.allow)
    own_notes = []
    if boilerplate:
        own_notes.append(
            f"{len(boilerplate)} extracted passages are shared by many records; the private page lists "
            "them as boilerplate that `allow:` can excuse"
        )
    page = _template().render(
        title=title,
        rows=worst,
        turns=turns,
        notes=[*notes, *own_notes],
        disclosures=rows.disclosures,
        boilerplate=boilerplate,
        marked=_marked,
    )
    write_whole(path, page)
    return own_notes
