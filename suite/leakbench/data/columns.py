"""Works out which column of a row holds which part of a record, such as the instruction or the response."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from leakbench.common.errors import InputError
from leakbench.data.names import listing
from leakbench.data.trees import is_tree

# These are the usual column names for each part, with the preferred name first.
NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "instruction": ("instruction", "prompt", "question", "query", "problem", "human", "input"),
    "input": ("input", "context"),
    "response": ("chosen", "output", "response", "completion", "answer", "solution", "assistant"),
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "text": ("text",),
    "tools": ("tools", "functions", "toolconfig"),
    "reasoning": (
        *("reasoning_content", "reasoning", "complex_cot", "thinking", "chain_of_thought", "cot", "long_cot"),
        *("reasoning_trace", "thinking_process", "thought", "thoughts", "think", "rationale"),
    ),
    "label": ("kto_tag", "label"),
    "segments": (),
    "input_ids": (),
}
# These names also have other uses, so they count only in a row that the names above cannot read.
SECOND_NAMES = {
    "messages": ("contents",),
    "instruction": ("input_text",),
    "response": ("preferred_output", "completions", "output_text"),
    "system": ("systeminstruction", "system_instruction"),
    "segments": ("segments",),
}
# Token ids are read only in a row that has no conversation and no pair to read.
TOKEN_NAMES = {"input_ids": ("input_ids", "token_ids")}
# When a row has several answer columns, the one that usually goes with its instruction column is preferred.
# For example, MATH has both `solution` and `answer`.
PARTNERS = {"prompt": "completion", "question": "answer", "query": "response", "problem": "solution"}
# In other conventions a true or false `label` is a class, and its rows were trained on all the same.
_KTO_PAIRS = (("prompt", "completion"), ("query", "response"))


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
    reasoning: str | None = None
    label: str | None = None
    segments: str | None = None
    input_ids: str | None = None
    group: str | None = None

    @property
    def complete(self) -> bool:
        whole = self.messages or self.text or self.segments or self.input_ids
        return bool(whole or (self.instruction and self.response))


class Columns:
    """The user's `columns:` and `group:` settings. Any part left out is found by its usual names."""

    def __init__(self, source: str, mapping: Mapping[str, str] | None, group: str | None) -> None:
        self._given = {part: _fold(name) for part, name in (mapping or {}).items()}
        if unknown := self._given.keys() - NAMES.keys():
            cause = f"`columns:` has the unknown key `{min(unknown)}`; its keys are {', '.join(NAMES)}"
            raise InputError(source, None, cause)
        self._group = _fold(group) if group else None

    @property
    def names_text(self) -> bool:
        return "text" in self._given

    def fits(self, names: Sequence[str]) -> bool:
        return self.layout(names).complete or is_tree(names)

    def surely_fits(self, names: Sequence[str]) -> bool:
        layout = self.layout(names)
        return layout.complete and bool(layout.instruction)

    def layout(self, names: Sequence[str]) -> Layout:
        layout = self._layout(names, {})
        if not layout.complete and (second := self._layout(names, SECOND_NAMES)).complete:
            return second
        if not layout.complete and (ids := self._layout(names, TOKEN_NAMES)).input_ids:
            return ids
        return layout

    def id_layout(self, names: Sequence[str]) -> Layout | None:
        """Return the layout that reads the row's token ids, if it has any and no text column was named."""
        layout = self._layout(names, TOKEN_NAMES)
        return layout if layout.input_ids else None

    def _layout(self, names: Sequence[str], more: Mapping[str, tuple[str, ...]]) -> Layout:
        spelt = {_fold(name): name for name in names}
        free = {folded: name for folded, name in spelt.items() if folded not in self._given.values()}

        def find(part: str, *preferred: str) -> str | None:
            if part in self._given:
                return spelt.get(self._given[part])
            usual = (*preferred, *NAMES[part], *more.get(part, ()))
            return next((free.pop(name) for name in usual if name in free), None)

        def label(*pair: str | None) -> str | None:
            column = find("label")
            is_kto = not pair or tuple(_fold(name or "") for name in pair) in _KTO_PAIRS
            return column if is_kto or "label" in self._given or _fold(column or "") == "kto_tag" else None

        group = spelt.get(self._group) if self._group else None
        if "text" in self._given:
            return Layout(text=find("text"), group=group)
        if ids := find("input_ids"):
            return Layout(input_ids=ids, group=group)
        if segments := find("segments"):
            return Layout(segments=segments, group=group)
        found = {part: find(part) for part in ("system", "history", "tools", "reasoning", "messages")}
        instruction = find("instruction")
        # If the user names an instruction column, or a response column in a row that has an instruction, the
        # row is read as a pair even if it also has messages.
        wants_pairs = "instruction" in self._given or bool(instruction and "response" in self._given)
        if "messages" in self._given or (found["messages"] and not wants_pairs):
            return Layout(**found, response=find("response"), label=label(), group=group)
        found["messages"] = None
        response = find("response", "chosen", PARTNERS.get(_fold(instruction or ""), "output"))
        if not (instruction and response) and not self._given.keys() & {"instruction", "response"}:
            text = find("text") or (response if _fold(response or "") == "chosen" else None)
            if text:
                return Layout(text=text, group=group)
        found |= {"instruction": instruction, "input": find("input"), "response": response}
        return Layout(**found, label=label(instruction, response), group=group)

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
            return f"there is no column `{missing}`; {listing(names)}. Correct `columns:` or `group:`"
        return (
            f"{problem}; {listing(names)}. Name yours with `columns:`, as in "
            "`columns: {instruction: NAME, response: NAME}`, `{messages: NAME}` or `{text: NAME}`"
        )


def _fold(name: str) -> str:
    return str(name).strip().casefold()
