"""Commands that look after the home folder."""

import typer

app = typer.Typer()
