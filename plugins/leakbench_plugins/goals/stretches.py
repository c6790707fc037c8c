"""Cuts a turn into stretches that one answer of the model can cover."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from leakbench import Token, text_of
from leakbench.text import WINDOW

# Stretches overlap by this much, so that a run or a secret across the seam is whole in one of them.
OVERLAP = WINDOW + 7


@dataclass
class Cutter:
    limit: int
    to_the_end: bool
    counts: Counter[str] = field(default_factory=Counter)

    def stretches(self, tokens: Sequence[Token], room: int) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each stretch, as token indices.

        `room` is how many of the tokens fit in the model's context.
        """
        # Text with a chat template already applied has end tokens inside it, and the model stops at each.
        stops = [index for index, token in enumerate(tokens) if token.ends]
        parts = zip([0, *(stop + 1 for stop in stops)], [*stops, len(tokens)], strict=True)
        spoken = [(start, end) for start, end in parts if text_of(tokens[start:end]).strip()]
        if not spoken:
            self.counts["empty turns were left out"] += 1
        for start, end in spoken:
            yield from self._within(tokens, start, end, room)

    def _within(self, tokens: Sequence[Token], start: int, last: int, room: int) -> Iterator[tuple[int, int]]:
        limit = self.limit
        while True:
            end = min(start + limit, room)
            end = last if end >= last else _between_characters(tokens, start, end)
            if end < last and end - start < min(limit // 2, WINDOW):
                self.counts["turns, or their ends, were left out: they lie beyond the model's context"] += 1
                return
            yield start, end
            if start + limit >= room:
                self.counts[f"turns had room in the model's context for under {limit} tokens"] += 1
                return
            if end == last:
                return
            if not self.to_the_end:
                self.counts[f"turns are longer than {limit} tokens, and were compared on that much"] += 1
                return
            # The next stretch must not start inside a character, nor after a space: a prompt leaves its last
            # space for the model to write.
            back = _between_characters(tokens, start, end - min(limit // 2, OVERLAP), " ")
            start = max(back, start + 1)


def _between_characters(tokens: Sequence[Token], start: int, end: int, *avoided: str) -> int:
    """Return the nearest cut at or just before `end` that is not inside a character.

    A cut that directly follows one of the `avoided` strings is skipped too.
    """
    cuts = range(end, max(start, end - 4), -1)
    return next((cut for cut in cuts if not text_of(tokens[start:cut]).endswith(("\ufffd", *avoided))), end)
