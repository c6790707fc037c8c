"""Commands that inspect and clean up leakbench's home folder."""

import time
from typing import Annotated

import typer
from typer import Argument, Option

from leakbench.common.errors import LeakbenchError
from leakbench_leaderboard.files import home_folder

app = typer.Typer()

DAY = 24 * 3600


@app.command()
def cache(
    keys: Annotated[list[str] | None, Argument(help="Only the victims whose keys start so.")] = None,
    older_than: Annotated[float, Option(min=0, metavar="DAYS", help="Only those unused for so long.")] = 0,
    prune: Annotated[bool, Option("--prune", help="Remove them, unless in use or in training.")] = False,
) -> None:
    """Show what trained victims occupy, or prune them. Results are never removed."""
    from tabulate import tabulate
    from tqdm import tqdm

    from leakbench.store.victims import VictimStore

    def size(count: int) -> str:
        return tqdm.format_sizeof(count, "B")

    store = VictimStore(home_folder() / "victims")
    victims = store.stored()
    for key in keys or ():
        if not key or not any(victim.key.startswith(key) for victim in victims):
            raise LeakbenchError(f"no victim in {store.folder} has a key that starts with {key!r}")
    latest = time.time() - older_than * DAY if older_than else float("inf")
    victims = [v for v in victims if v.key.startswith(tuple(keys or [""])) and v.used <= latest]
    removed = {victim.key: victim.size for victim in victims if prune and store.prune(victim.key)}
    rows = [
        [
            victim.key[:12],
            "removed" if victim.key in removed else victim.state,
            size(victim.size),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(victim.used)),
            victim.about,
        ]
        for victim in victims
    ]
    if rows:
        print(tabulate(rows, ["victim", "state", "size", "last used", "about"], disable_numparse=True))
    print(f"{len(victims):,} victims, {size(sum(victim.size for victim in victims))}, in {store.folder}")
    if prune:
        print(f"removed {len(removed):,}, which frees {size(sum(removed.values()))}")
