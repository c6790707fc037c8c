import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

from annotated_types import Ge, Le

from leakbench import TOP_LOGPROBS, Attack, Clue, Count, Guess, Oracle, Query, Token, text_of

Options = Sequence[tuple[Token, float]]


class Hypothesis(NamedTuple):
    logprob: float
    tokens: tuple[Token, ...]

    @property
    def mean(self) -> float:
        return self.logprob / len(self.tokens)


@dataclass
class Search:
    """One clue's beam. It keeps and stops as transformers' does with a length penalty of 1."""

    clue: Clue
    width: int
    length: int
    falling: bool  # no token raises a hypothesis's score
    live: list[Hypothesis] = field(default_factory=lambda: [Hypothesis(0.0, ())])
    done: list[Hypothesis] = field(default_factory=list)

    def advance(self, steps: Sequence[Options]) -> None:
        options = [
            (parent.logprob + logprob, parent, token)
            for parent, step in zip(self.live, steps, strict=True)
            for token, logprob in step
        ]
        if not options:  # the model's context is full
            self.done += [parent for parent in self.live if parent.tokens]
        options.sort(key=lambda option: -option[0])
        self.live = []
        for rank, (logprob, parent, token) in enumerate(options):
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

    def guesses(self) -> list[Guess]:
        return [Guess(text_of(best.tokens), math.exp(best.mean)) for best in self.done[:1]]


@dataclass(frozen=True)
class Beam(Attack):
    """Beam search through the oracle, ranked by mean log-probability. A budget narrows the beam."""

    name = "beam"
    needs = "logprobs"
    falling: ClassVar[bool] = True

    width: Annotated[int, Ge(1), Le(TOP_LOGPROBS)] = 6
    # More searches fill larger batches, as long as their prefixes all stay in the engine's cache.
    at_once: Count = 32

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        searches: list[Search] = []
        active: list[Search] = []
        while active or len(searches) < len(clues):
            for clue in clues[len(searches) : len(searches) + self.at_once - len(active)]:
                promised = sum(s.width * (s.length - len(s.live[0].tokens)) for s in active)
                share = (oracle.remaining - promised) / (len(clues) - len(searches))
                length = int(min(oracle.max_new_tokens, share))
                searches.append(
                    Search(clue, int(min(self.width, share / max(length, 1))), length, self.falling)
                )
                active += searches[-1:] if length else []
            # Two spare alternatives stand in for any that end the turn.
            queries = [
                Query(search.clue.prompt, hypothesis.tokens, 1, top=min(search.width + 2, TOP_LOGPROBS))
                for search in active
                for hypothesis in search.live
            ]
            steps = iter(self.options(queries, oracle))
            for search in active:
                search.advance([next(steps) for _ in search.live])
            active = [search for search in active if search.live]
        return [search.guesses() for search in searches]

    def options(self, queries: Sequence[Query], oracle: Oracle) -> list[Options]:
        """The tokens that may follow each prefix, with their scores."""
        return [step.top[0] if step.top else () for step in oracle.generate(queries)]
