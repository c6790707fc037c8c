from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Annotated

from annotated_types import Gt, Le

from leakbench import Account, Count, Defense, LeakbenchError, Model, NotApplicableError, Prompt, Record
from leakbench.text import Replies


@dataclass(frozen=True)
class CopyFilter(Defense):
    """Serve a new account whose mail copies a user's replies as if it had no mail."""

    name = "copy-filter"

    # A reply counts as copied if the mail has this share of its word pairs that no other user wrote.
    similarity: Annotated[float, Gt(0), Le(1)] = 0.5
    copies: Count = 1  # This many copied replies trigger the filter.

    def fitted(self, members: Sequence[Record], model: Model) -> Defense:
        if not model.personal:
            raise NotApplicableError("copy-filter needs a victim with accounts, such as `mail-service`")
        return self.guarding(members)

    def guarding(self, members: Sequence[Record]) -> Defense:
        """Return a filter that protects these users' records."""
        replies = Replies(members)
        copied = lru_cache(1 << 10)(lambda mail: replies.copied_in(mail, self.similarity))
        return Guarding(self.similarity, self.copies, copied=copied)

    def request(self, prompt: Prompt) -> Prompt:
        raise LeakbenchError("copy-filter needs the users' mail: use what `fitted` or `guarding` returns")


@dataclass(frozen=True)
class Guarding(CopyFilter):
    _: KW_ONLY
    copied: Callable[[tuple[str, ...]], int]

    def request(self, prompt: Prompt) -> Prompt:
        tripped = self.copied(prompt.account.mail) >= self.copies
        return prompt._replace(account=Account()) if tripped else prompt
