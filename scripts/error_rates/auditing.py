"""Runs `leakbench audit` on one pair, in this process."""

import contextlib
import json
import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import leakbench.cli
from scripts.error_rates.pair import Pair


@dataclass(frozen=True)
class Outcome:
    """`report` is what `--json` wrote, and is empty if the audit wrote nothing."""

    pair: Pair
    exit_code: int
    report: dict[str, Any]
    seconds: float
    log: Path

    @property
    def kinds(self) -> list[str]:
        return sorted({finding["kind"] for finding in self.report.get("findings", ())})

    @property
    def missed(self) -> bool:
        return self.pair.leaks and self.exit_code == 0

    @property
    def false_alarm(self) -> bool:
        return not self.pair.leaks and self.exit_code != 0


def audit_pair(pair: Pair, folder: Path, seed: int = 0) -> Outcome:
    """Build the pair and audit it in an empty folder, so that no stored result is reused."""
    arguments = pair.build(folder, seed)
    place = folder.resolve() / "audits" / pair.name
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir(parents=True)
    report, log = place / "audit.json", place / "audit.log"
    started = time.perf_counter()
    with (
        log.open("w", encoding="utf-8") as output,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        # The audit saves its scenario under the working directory.
        contextlib.chdir(place),
        mock.patch.dict(os.environ, LEAKBENCH_HOME=str(place / "home")),
        mock.patch.object(sys, "argv", ["leakbench", "audit", *arguments, "--json", str(report)]),
    ):
        exit_code = _run_command()
    seconds = time.perf_counter() - started
    written = json.loads(report.read_text(encoding="utf-8")) if report.exists() else {}
    return Outcome(pair, exit_code, written, seconds, log)


def _run_command() -> int:
    try:
        leakbench.cli.main()
    except SystemExit as stop:
        # The command turns Ctrl-C into this code, which must not be counted as a verdict.
        if stop.code == 130:
            raise KeyboardInterrupt from None
        return int(stop.code or 0)
    return 0
