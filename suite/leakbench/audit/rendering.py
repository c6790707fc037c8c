"""Fills in the templates of the report and of the private pages. All text in them is escaped."""

import csv
import io
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any


@cache
def _environment() -> Any:
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    loaders = [PackageLoader(package, "pages") for package in ("leakbench.audit", "leakbench.run")]
    pages = Environment(loader=ChoiceLoader(loaders), autoescape=True, undefined=StrictUndefined)
    pages.filters["number"] = "{:,}".format
    return pages


def render(template: str, **values: object) -> str:
    return str(_environment().get_template(template).render(**values))


def csv_link(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return an address that holds the rows as a CSV file, so that a page needs no script to export them."""
    text = io.StringIO()
    # A spreadsheet would run a cell that starts like a formula.
    inert = ([re.sub(r"\A(?=\s*[=+@-]|[\t\r])", "'", str(cell)) for cell in row] for row in rows)
    csv.writer(text).writerows([header, *inert])
    return "data:text/csv;base64," + b64encode(text.getvalue().encode("utf-8-sig", "replace")).decode()
