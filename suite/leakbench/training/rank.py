"""The entry point of each training process that `launch.py` starts."""

import os
import pickle
import sys
import threading
from pathlib import Path

from filelock import FileLock


def _die_with(alive: Path) -> None:
    """Exit this process as soon as the run that launched it releases the lock `alive`.

    Once that run is gone, another may train in the same folder. A file lock shows this on every node.
    """
    with FileLock(alive):
        os._exit(1)


def main(alive: Path, folder: Path) -> None:
    threading.Thread(target=_die_with, args=[alive], daemon=True).start()
    from leakbench.common.errors import LeakbenchError
    from leakbench.training.launch import JOB, PROBLEM
    from leakbench.training.zero import fine_tune_divided
    from leakbench_leaderboard.files import write_whole

    try:
        fine_tune_divided(pickle.loads(alive.with_name(JOB).read_bytes()), folder)
    except LeakbenchError as error:
        write_whole(alive.with_name(PROBLEM), str(error))
        raise
    if os.environ["RANK"] == "0":
        alive.with_name(JOB).unlink()


if __name__ == "__main__":
    main(*map(Path, sys.argv[-2:]))
