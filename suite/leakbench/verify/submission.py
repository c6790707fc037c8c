"""`leakbench verify`: checks every file, reruns a sample, and says what that showed."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from leakbench.api.registry import Registry
from leakbench.common.errors import LeakbenchError
from leakbench.run.outcomes import run_cell
from leakbench.scenario.cells import Cell
from leakbench.store.victims import VictimStore
from leakbench.store.workspace import Workspace
from leakbench.verify.agreement import differences, large_differences, other_inputs
from leakbench.verify.consistency import inconsistencies
from leakbench.verify.resolving import Resolver
from leakbench_leaderboard.files import results_in
from leakbench_leaderboard.results import Result, ResultError, load

MAX_FILE_BYTES = 1 << 28
LONGEST_LINE = 600


class _WatchedVictims(VictimStore):
    """Tells whether a rerun needed any training, which does not repeat exactly."""

    has_trained = False

    def trained(self, key: str, train: Callable[[Path], None], about: str = "") -> Path:
        self.has_trained = True
        return super().trained(key, train, about)


def result_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        found = [path] if path.is_file() else sorted(results_in(path).rglob("*.json"))
        if not found:
            raise LeakbenchError(f"there are no result files in {path}")
        files += found
    return list(dict.fromkeys(files))


def _load(path: Path) -> Result:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise LeakbenchError(f"a result is a plain file of at most {MAX_FILE_BYTES:,} bytes")
    return load(path)


class Verification:
    def __init__(self, registry: Registry, scenarios: Path) -> None:
        self._registry = registry
        self._resolver = Resolver(scenarios, registry)
        self.failed: set[Path] = set()

    def run(self, files: Sequence[Path], reruns: int, seed: int) -> Iterator[str]:
        """Yield the report's lines. Text from the files cannot start a line or control the terminal."""
        for line in self._report(files, reruns, seed):
            yield "".join(c if c.isprintable() else " " for c in line[:LONGEST_LINE])

    def _report(self, files: Sequence[Path], reruns: int, seed: int) -> Iterator[str]:
        for path in files:
            yield from self._fail(path, self._problems(path, resolve=reruns > 0))
        sound = [path for path in files if path not in self.failed]
        sample = sorted(Random(seed).sample(sound, min(reruns, len(sound))))
        with TemporaryDirectory(prefix="leakbench-verify-") as home:
            # In a new folder, nothing stored can stand in for a rerun, and nothing of the rerun is kept.
            workspace = Workspace.open(Path(home), fresh=True)
            victims = _WatchedVictims(workspace.home.victims, fresh=True)
            for path in sample:
                yield f"rerunning {path}"
                yield from self._rerun(path, workspace, victims)
        done = f"{len(sample):,} rerun with --seed {seed}" if sample else "none rerun"
        if self.failed:
            yield f"NOT VERIFIED: {len(self.failed):,} of {len(files):,} files did not pass; {done}"
        else:
            yield f"{'VERIFIED' if sample else 'CONSISTENT'}: {len(files):,} files checked; {done}"

    def _fail(self, path: Path, problems: Sequence[str]) -> Iterator[str]:
        for problem in problems:
            self.failed.add(path)
            yield f"FAILED {path}: {problem.removeprefix(f'{path}: ')}"

    def _problems(self, path: Path, resolve: bool) -> list[str]:
        problems: list[str] = []
        stage = ""
        try:
            result = _load(path)
            problems += inconsistencies(result, path, self._registry)
            if resolve:  # Every file is resolved, so that a pass does not depend on which are sampled.
                stage = "it cannot be rerun: "
                self._resolver.cell(result)
        except (LeakbenchError, ResultError) as error:
            # The reader is given the settings as YAML, whose line numbers are not the file's.
            problems.append(stage + re.sub(r"^.*?(its settings|its metrics):\d+:", r"in \1,", str(error)))
        # Made-up values can make a metric's statistics raise anything.
        except Exception as error:
            problems.append(f"it cannot be checked: {type(error).__name__}: {error}")
        return problems

    def _rerun(self, path: Path, workspace: Workspace, victims: _WatchedVictims) -> Iterator[str]:
        claimed = _load(path)
        cell = self._resolver.cell(claimed)
        victims.has_trained = False
        outcome = run_cell(cell, replace(workspace, victims=victims), Path.cwd())
        rerun = outcome.result
        if rerun is None:
            yield from self._fail(path, [f"it cannot be rerun: {outcome.messages[0]}"])
        elif problems := list(other_inputs(claimed, rerun)):
            yield from self._fail(path, problems)
        elif not (problems := list(differences(claimed, rerun))):
            yield "  the same in every row"
        else:
            if victims.has_trained or not _repeats_exactly(cell, claimed, rerun):
                problems = list(large_differences(claimed, rerun))
            yield from self._fail(path, problems)
            if not problems:
                yield "  within the rerun's intervals, not the same: training and bf16 do not repeat exactly"


def _repeats_exactly(cell: Cell, claimed: Result, rerun: Result) -> bool:
    # The dtype in the settings takes precedence over the one that the file claims it ran in.
    asked = getattr(cell.settings.backend, "dtype", None)
    in_fp32 = rerun.environment["dtype"] == "float32" and "float32" in (
        asked,
        claimed.environment.get("dtype"),
    )
    return in_fp32 and not cell.settings.victim.trains
