"""Runs beam search for many clues at once, within a budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from leakbench import Clue, Guess, Oracle, Query, Token, text_of
from leakbench.api import TOP_LOGPROBS

Options = Sequence[tuple[Token, float]]


class Hypothesis(NamedTuple):
    logprob: float
    tokens: tuple[Token, ...]

    @property
    def mean(self) -> float:
        return self.logprob / len(self.tokens)

    def guess(self) -> Guess:
        return Guess(text_of(self.tokens), math.exp(self.mean))


@dataclass
class Search:
    """Holds one clue's beam. It prunes and stops like transformers' beam search with length penalty 1."""

    clue: Clue
    width: int
    length: int
    falling: bool  # If true, no token can raise a hypothesis's score.
    margin: float  # A hypothesis is dropped if it is more than this many nats behind the best.
    live: list[Hypothesis] = field(default_factory=lambda: [Hypothesis(0.0, ())])
    done: list[Hypothesis] = field(default_factory=list)

    def advance(self, steps: Sequence[Options]) -> None:
        options = [
            (parent.logprob + logprob, parent, token)
            for parent, step in zip(self.live, steps, strict=True)
            for token, logprob in step
        ]
        if not options:  # The model's context is full.
            self.done += [parent for parent in self.live if parent.tokens]
        options.sort(key=lambda option: -option[0])
        self.live = []
        for rank, (logprob, parent, token) in enumerate(options):
            if logprob < options[0][0] - self.margin:
                break
            ended = token.ends or len(parent.tokens) + 1 == self.length
            if not ended:
                self.live.append(Hypothesis(logprob, (*parent.tokens, token)))
            elif rank < self.width:
                self.done.append(Hypothesis(logprob, (*parent.tokens, token)))
            if len(self.live) == self.width:
                break
        self.done = sorted(self.done, key=lambda hypothesis: -hypothesis.mean)[: self.width]
        if self.live and self.done:
            best = self.live[0]
            # Even with every further token certain, no live hypothesis could win.
            settled = self.falling and best.logprob / self.length <= self.done[0].mean
            if settled or (len(self.done) == self.width and best.mean <= self.done[-1].mean):
                self.live = []


def next_tokens(queries: Sequence[Query], oracle: Oracle) -> list[Options]:
    return [step.top[0] if step.top else () for step in oracle.generate(queries)]


@dataclass(frozen=True)
class Beams:
    width: int
    # More searches fill larger batches, as long as their prefixes all stay in the engine's cache.
    at_once: int = 32
    falling: bool = True
    margin: float = math.inf

    def run(
        self,
        clues: Sequence[Clue],
        oracle: Oracle,
        options: Callable[[Sequence[Query], Oracle], list[Options]],
        keep: float = 0,
    ) -> list[list[Hypothesis]]:
        """Return each clue's finished hypotheses, best first.

        Under a budget the beam is narrowed, so that `keep` tokens are left unspent.
        """
        searches: list[Search] = []
        active: list[Search] = []
        while active or len(searches) < len(clues):
            for clue in clues[len(searches) : len(searches) + self.at_once - len(active)]:
                promised = sum(s.width * (s.length - len(s.live[0].tokens)) for s in active)
                share = (oracle.remaining - keep - promised) / (len(clues) - len(searches))
                length = int(min(oracle.max_new_tokens, share))
                searches.append(
                    Search(
                        clue, int(min(self.width, share / max(length, 1))), length, self.falling, self.margin
                    )
                )
                if length:
                    active.append(searches[-1])
            # Two spare alternatives stand in for any that end the turn.
            queries = [
                Query(search.clue.prompt, hypothesis.tokens, 1, top=min(search.width + 2, TOP_LOGPROBS))
                for search in active
                for hypothesis in search.live
            ]
            steps = iter(options(queries, oracle))
            for search in active:
                search.advance([next(steps) for _ in search.live])
            active = [search for search in active if search.live]
        return [search.done for search in searches]
