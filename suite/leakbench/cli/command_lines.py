"""Writes a command line that is like the one that is running."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from typer import Context

from leakbench.store.identity import digest
from leakbench_leaderboard.files import write_whole

# These may quote a record or a key, so a command that has one is put into a private script.
_PRIVATE = ("--pattern", "--allow", "--extra")


@dataclass(frozen=True)
class CommandLines:
    given: Mapping[str, Any]  # These are the options that differ from their defaults, such as `--data`.
    private_folder: Path

    @classmethod
    def like(cls, context: Context, private_folder: Path) -> Self:
        given = {
            option.opts[0]: value
            for option in context.command.params
            if option.opts[0].startswith("--")
            for value in [context.params.get(option.name or "")]
            if value not in (None, False, (), []) or type(value) is int
            if str(value) != str(option.default)
        }
        return cls(given, private_folder)

    def line(self, command: str, argument: str, options: Mapping[str, Any]) -> str:
        """Return a line for a POSIX shell. An option whose value is None is left out."""
        words = [*command.split(), f"./{argument}" if argument.startswith("-") else argument]
        for option, value in options.items():
            for each in value if isinstance(value, list | tuple) else () if value is None else [value]:
                words += [option] if each is True else [option, str(each)]
        if not any(map(options.get, _PRIVATE)):
            return shlex.join(words)
        script = self.private_folder / f"{digest(words)[:16]}.sh"
        write_whole(script, shlex.join(words) + "\n")
        return shlex.join(["sh", str(script)])

    def audit(self, model: str, changes: Mapping[str, Any]) -> str:
        return self.line("leakbench audit", model, {**self.given, "--fresh": None, **changes})
