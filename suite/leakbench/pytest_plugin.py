"""The entry point for pytest. It loads nothing more until it meets a scenario."""

from pathlib import Path

import pytest

TIERS = ("quick", "cpu", "paper")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leakbench")
    group.addoption(
        "--audit-tier", choices=TIERS, default="quick", help="run scenarios of this tier, and those with none"
    )
    group.addoption("--audit-fresh", action="store_true", help="train and attack again, ignoring every cache")


def _start(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("leakbench-run"):
        from leakbench.pytest_run import Run

        config.pluginmanager.register(Run(config), "leakbench-run")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.lower().endswith((".audit.yaml", ".audit.yml")):
        return None
    from leakbench.pytest_items import ScenarioFile

    _start(parent.config)
    return ScenarioFile.from_parent(parent, path=file_path)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    """The controller collects nothing, yet it reports."""
    _start(config)
