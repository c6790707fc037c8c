from dataclasses import dataclass

from leakbench import Completion, Defense


@dataclass(frozen=True)
class HideLogprobs(Defense):
    """Show no log-probabilities."""

    name = "hide-logprobs"
    hides_logprobs = True

    def response(self, completion: Completion) -> Completion:
        return Completion(completion.prefix, completion.tokens)
