"""Print the papers' claims beside the results, as Markdown."""

import argparse
from pathlib import Path

from leakbench_leaderboard.results import ResultError
from scripts.claims.page import page


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.claims", description=__doc__)
    parser.add_argument("results", type=Path, help="a folder with the results of scenarios/cpu")
    try:
        print(page(parser.parse_args().results))
    except ResultError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
