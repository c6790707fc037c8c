"""Finds cells through pytest, so that they have the plugins, the root folder and the keys of a real run."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from leakbench.common.errors import LeakbenchError
from leakbench.scenario.cells import Cell


class _Collector:
    def __init__(self, tier: str | None) -> None:
        self.tier, self.root = tier, Path.cwd()
        self.cells: list[Cell] = []
        self.problems: list[str] = []

    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.audit_tier, self.root = self.tier, config.rootpath

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return collection_path.suffix == ".py" or None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.problems.append(report.longreprtext)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if run := session.config.pluginmanager.get_plugin("leakbench-run"):
            self.cells = [run.cells[item][1] for item in session.items if item in run.cells]


def collect(arguments: Sequence[str], tier: str | None) -> tuple[list[Cell], Path]:
    """Return the cells of one tier (or of all, if `tier` is None), and pytest's root folder."""
    collector = _Collector(tier)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        code = pytest.main(["--collect-only", "-qq", *arguments], [collector])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise LeakbenchError(
            "\n".join(collector.problems) or errors.getvalue().strip() or f"pytest: {code!r}"
        )
    return collector.cells, collector.root
