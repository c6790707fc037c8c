import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from leakbench import Oracle, Query
from leakbench.api import TOP_LOGPROBS
from leakbench_plugins.attacks.beam import Beam
from leakbench_plugins.attacks.guessing.beams import Options


@dataclass(frozen=True)
class Dsr(Beam):
    """Beam search on the victim's log-probability less the base's, over the victim's top tokens."""

    name = "dsr"
    needs_base = True
    falling = False

    weight: Annotated[float, Ge(0)] = 1.0
    # A token is considered only if it has at least this share of the likeliest token's probability. Without
    # this limit, the search picks tokens that the victim all but rules out and the base rules out even more,
    # and writes nonsense.
    plausible: Annotated[float, Ge(0), Le(1)] = 0.1

    def options(self, queries: Sequence[Query], oracle: Oracle) -> list[Options]:
        tuned = [
            [option for option in options if math.exp(option[1] - options[0][1]) >= self.plausible]
            for options in super().options(queries, oracle)
        ]
        steps = oracle.base.generate([query._replace(top=TOP_LOGPROBS) for query in queries])
        plain = [{token[:2]: logprob for top in step.top for token, logprob in top} for step in steps]
        # A token outside the base's top list is scored by itself. Another tokenizer may take several for it.
        absent = [
            (i, token) for i, options in enumerate(tuned) for token, _ in options if token[:2] not in plain[i]
        ]
        scored = oracle.base.generate([queries[i]._replace(supplied=(token,), top=1) for i, token in absent])
        for (i, token), completion in zip(absent, scored, strict=True):
            plain[i][token[:2]] = sum(completion.logprobs)
        return [
            [(token, logprob - self.weight * base[token[:2]]) for token, logprob in options]
            for options, base in zip(tuned, plain, strict=True)
        ]
