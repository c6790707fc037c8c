"""The commands that read results, on copies of the reference results under other seeds."""

import os
import re
import subprocess
import sys
from itertools import count, islice
from pathlib import Path
from timeit import timeit

from leakbench_leaderboard.index import refresh
from leakbench_leaderboard.reading import reference_folder

RESULTS = int(os.environ.get("RESULTS", 100_000))
COMMANDS = (
    "board",
    "board --format markdown --metric bleu --attack dde --where domain=math",
    "board --defenses",
    "board --format csv",
    "compare dde vanilla --metric main",
    "report --out report.html",
)


def write_copies(folder):
    originals = {path: path.read_text() for path in sorted(reference_folder().rglob("*.json"))}
    copies = ((seed, path, text) for seed in count() for path, text in originals.items())
    for seed, path, text in islice(copies, RESULTS):
        copy = folder / path.parts[-3] / f"{seed}-{path.parent.name}" / path.name
        copy.parent.mkdir(parents=True)
        text = re.sub(r'"(key|protocol)":"', rf"\g<0>{seed}-", text, count=2)
        copy.write_text(text.replace('"seed":0', f'"seed":{seed}', 1))


def test_reading_many_results(race, home, tmp_path, capsys):
    write_copies(home / "results")
    race(f"Indexing {RESULTS:,} results from nothing", "leakbench", lambda: refresh(home) or None)
    next((home / "results").rglob("*.json")).touch()
    seconds = {"the index, after one more result": timeit(lambda: refresh(home), number=1)}
    for line in COMMANDS:
        command = [Path(sys.executable).with_name("leakbench"), *line.split()]
        with (tmp_path / "output").open("w") as output:
            seconds[line] = timeit(
                lambda: subprocess.run(command, cwd=tmp_path, stdout=output, check=True),  # noqa: B023
                number=1,
            )
    page = (tmp_path / "report.html").read_text()
    assert f"{RESULTS:,} results" in page
    with capsys.disabled():
        print("", *(f"{taken:6.2f} s  {what}" for what, taken in seconds.items()), sep="\n")
        print(f"The page has {len(page) / 1e6:.1f} MB.")
