"""Turns the options of `leakbench audit` that name the model into a victim's parameters."""

import re
from collections.abc import Sequence
from typing import Any

from leakbench.common.errors import LeakbenchError


def victim_of(
    model: str, endpoint: str | None, served: dict[str, Any], template_args: dict[str, str]
) -> dict[str, Any]:
    # A URL may hold a key, so no message repeats it.
    if re.match(r"https?://(www\.)?(huggingface|hf)\.co/", model, re.IGNORECASE):
        raise LeakbenchError("MODEL is a page of the hub; give just its name, as in OWNER/NAME")
    if re.match(r"\w+://|(localhost|[\d.]+):\d+(/|\Z)", model):
        raise LeakbenchError(
            "MODEL is a URL. Give the model's name at the server, and the URL as an option: "
            "leakbench audit NAME --endpoint URL --data FILE"
        )
    if endpoint is not None:
        if template_args:
            raise LeakbenchError(
                "--template-arg is for a checkpoint. A server may take its template's variables as "
                """--extra '{"chat_template_kwargs": {"KEY": "VALUE"}}'"""
            )
        if not endpoint:
            raise LeakbenchError("--endpoint is empty; give a URL like http://localhost:8000/v1")
        return {"url": endpoint, "model": model, **served}
    if given := [key for key, value in served.items() if value is not None]:
        option = "no-greedy" if given[0] == "greedy" else given[0].replace("_", "-")
        raise LeakbenchError(f"--{option} is for a served model; give --endpoint URL too")
    return {"path": model, "template_args": template_args}


def parse_template_args(pairs: Sequence[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.isidentifier()):
            raise LeakbenchError(
                f"--template-arg takes KEY=VALUE, such as 'date_string=03 Feb 2026', not {pair!r}"
            )
        if parsed.setdefault(key, value) != value:
            raise LeakbenchError(f"--template-arg gives {key} two values")
    return parsed
