"""Commands that look ahead at a run."""

import typer

app = typer.Typer()
