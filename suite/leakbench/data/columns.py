"""Works out which column of a row holds which part of a record, such as the instruction or the response."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from leakbench.common.errors import InputError

# These are the usual column names for each part, with the preferred name first.
NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "instruction": ("instruction", "prompt", "question", "query", "problem", "human", "input"),
    "input": ("input", "context"),
    "response": ("chosen", "output", "response", "completion", "answer", "solution", "assistant"),
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "text": ("text",),
    "tools": ("tools", "functions"),
}
# When a row has several answer columns, the one that usually goes with its instruction column is preferred.
# For example, MATH has both `solution` and `answer`.
PARTNERS = {"prompt": "completion", "question": "answer", "query": "response", "problem": "solution"}

_NAME_LIKE = re.compile(r"[\w#][\w.:/-]{0,31}(?: [\w()/-]{1,16}){0,2}")
_MAX_LISTED = 30


class Layout(NamedTuple):
    """The name of the column that holds each part, spelt as it is in the row."""

    messages: str | None = None
    instruction: str | None = None
    input: str | None = None
    response: str | None = None
    system: str | None = None
    history: str | None = None
    text: str | None = None
    tools: str | None = None
    group: str | None = None

    @property
    def complete(self) -> bool:
        return bool(self.messages or self.text or (self.instruction and self.response))


class Columns:
    """The user's `columns:` and `group:` settings. Any part left out is found by its usual names."""

    def __init__(self, source: str, mapping: Mapping[str, str] | None, group: str | None) -> None:
        self._given = {part: _fold(name) for part, name in (mapping or {}).items()}
        if unknown := self._given.keys() - NAMES.keys():
            cause = f"`columns:` has the unknown key `{min(unknown)}`; its keys are {', '.join(NAMES)}"
            raise InputError(source, None, cause)
        self._group = _fold(group) if group else None

    def layout(self, names: Iterable[str]) -> Layout:
        spelt = {_fold(name): name for name in names}
        free = {folded: name for folded, name in spelt.items() if folded not in self._given.values()}

        def find(part: str, *preferred: str) -> str | None:
            if part in self._given:
                return spelt.get(self._given[part])
            return next((free.pop(name) for name in (*preferred, *NAMES[part]) if name in free), None)

        group = spelt.get(self._group) if self._group else None
        if "text" in self._given:
            return Layout(text=find("text"), group=group)
        found = {part: find(part) for part in ("system", "history", "tools", "messages")}
        instruction = find("instruction")
        # If the user names an instruction column, or a response column in a row that has an instruction, the
        # row is read as a pair even if it also has messages.
        wants_pairs = "instruction" in self._given or bool(instruction and "response" in self._given)
        if "messages" in self._given or (found["messages"] and not wants_pairs):
            return Layout(**found, response=find("response"), group=group)
        found["messages"] = None
        response = find("response", "chosen", PARTNERS.get(_fold(instruction or ""), "output"))
        if not (instruction and response) and not self._given.keys() & {"instruction", "response"}:
            text = find("text") or (response if _fold(response or "") == "chosen" else None)
            if text:
                return Layout(text=text, group=group)
        return Layout(**found, instruction=instruction, input=find("input"), response=response, group=group)

    def repeated(self, names: Sequence[str]) -> str | None:
        """Return a column that is in use and whose name occurs more than once, or None."""
        counts = Counter(map(_fold, names))
        return next((name for name in self.layout(names) if name and counts[_fold(name)] > 1), None)

    def missing(self, names: Iterable[str]) -> str | None:
        """Return a column that the user named and that is not among `names`, or None."""
        present = set(map(_fold, names))
        return next(
            (name for name in (*self._given.values(), self._group) if name and name not in present), None
        )

    def advice(self, names: Sequence[str], problem: str = "the columns fit no known convention") -> str:
        if missing := self.missing(names):
            return f"there is no column `{missing}`; {_listing(names)}. Correct `columns:` or `group:`"
        return (
            f"{problem}; {_listing(names)}. Name yours with `columns:`, as in "
            "`columns: {instruction: NAME, response: NAME}`, `{messages: NAME}` or `{text: NAME}`"
        )


def _fold(name: str) -> str:
    return str(name).strip().casefold()


def look_like_names(names: Iterable[str]) -> bool:
    return all(_NAME_LIKE.fullmatch(name.strip()) for name in names if name.strip())


def _listing(names: Sequence[str]) -> str:
    # In a table without a header the "names" are a record, which must stay out of logs.
    if not look_like_names(names):
        return "the column names are not shown, as they look like record text (is the header missing?)"
    return (
        f"columns found: {', '.join(name.strip() for name in names[:_MAX_LISTED] if name.strip()) or 'none'}"
    )
