"""Commands that set up a project or a plugin."""

import shutil
from importlib import resources
from pathlib import Path

import typer

app = typer.Typer()


@app.command()
def plugins() -> None:
    """List the installed plugins and their parameters."""
    from leakbench.catalogue import catalogue_lines
    from leakbench.registry import Registry

    print("\n".join(catalogue_lines(Registry())))


@app.command()
def init() -> None:
    """Copy the example scenarios and their data to ./scenarios. Files that exist are kept."""

    def copy_new(source: str, target: str) -> None:
        kept = Path(target).exists()
        if not kept:
            shutil.copyfile(source, target)
        print("kept " if kept else "wrote", target)

    for tier in resources.files("leakbench_scenarios").iterdir():
        shutil.copytree(str(tier), Path("scenarios", tier.name), copy_function=copy_new, dirs_exist_ok=True)
    print("Next: pytest scenarios/")
