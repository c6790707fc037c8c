"""The files that `leakbench audit` writes for `--json` and `--report`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from leakbench.audit.rendering import render
from leakbench.common.errors import LeakbenchError
from leakbench.common.sources import DataSource
from leakbench_leaderboard.files import write_whole

_NOTHING_KNOWN = {"verdict": "inconclusive", "scanned": 0, "auc": None, "findings": []}


@dataclass(frozen=True)
class Outputs:
    json_file: Path | None
    report: Path | None

    def begin(self, inputs: Sequence[str | None]) -> None:
        """Blank both files, so that an earlier pass cannot stand for a run that is cut short."""
        sources = (DataSource(name, Path(name).expanduser().resolve()) for name in inputs if name)
        read = [file for source in sources for file in source.files()]
        for option, path in (("--json", self.json_file), ("--report", self.report)):
            if not (path and path.exists()):
                continue
            if not path.is_file():  # The new file would take the place of a device or a pipe.
                raise LeakbenchError(f"{option} names a plain file, which {path} is not")
            if any(map(path.samefile, read)):
                raise LeakbenchError(f"{option} would write over {path}, which the audit reads")
        if self.json_file and self.report and self.json_file.resolve() == self.report.resolve():
            raise LeakbenchError(f"--json and --report both name {self.report}; give each its own file")
        self.write_json(_NOTHING_KNOWN)
        if self.report:
            write_whole(self.report.resolve(), render("no_report.html"), 0o666)

    def write_json(self, details: Mapping[str, Any]) -> None:
        if self.json_file:
            own = {key: value for key, value in details.items() if key != "report"}
            write_whole(self.json_file.resolve(), json.dumps(own, indent=1, ensure_ascii=False) + "\n", 0o666)

    def write(self, details: Mapping[str, Any], model: str, finished: datetime) -> None:
        self.write_json(details)
        if self.report:
            about = {"model": model, "finished": finished, "version": version("leakbench")}
            page = render("report.html", audit=details, report=details["report"], **about)
            write_whole(self.report.resolve(), page, 0o666)
