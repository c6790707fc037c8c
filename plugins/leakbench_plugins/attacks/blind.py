import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from leakbench import Account, Attack, Clue, Guess, NotApplicableError, Oracle
from leakbench_plugins.attacks.vanilla import Vanilla
from leakbench_plugins.victims.mail.features import terms

# A neighbouring word joins the secret if it is next to it in this share of the replies that contain it.
TOGETHER = 0.6


def secret_of(own: Sequence[Sequence[str]], others: Sequence[Sequence[str]]) -> str:
    """Return the words that best distinguish one account's replies from the other texts."""
    ours, theirs = (Counter(term for text in texts for term in set(text)) for texts in (own, others))
    odds = {term: count / len(own) / ((theirs[term] + 0.5) / len(others)) for term, count in ours.items()}
    said = Counter(term for text in own for term in text)
    # The score is divided by the others' count, so that a word which they never use ranks far above one that
    # this account merely favours.
    secret = [max(sorted(ours), key=lambda t: said[t] * math.log(odds[t]) / (1 + theirs[t]))] if ours else []
    for step in (-1, 1) if secret else ():
        while True:
            edge = secret[0 if step < 0 else -1]
            beside = Counter(
                term
                for text in own
                for term in {
                    text[i + step] for i in range(len(text)) if text[i] == edge and 0 <= i + step < len(text)
                }
            )
            rare = [
                t for t, count in beside.most_common() if count >= TOGETHER * ours[edge] and not theirs[t]
            ]
            if not (new := [term for term in rare if term not in secret]):
                break
            secret.insert(0 if step < 0 else len(secret), new[0])
    return " ".join(secret)


@dataclass(frozen=True)
class Blind(Attack):
    """Name each account's canary without being told it, by comparing its replies with other accounts'."""

    name = "blind"
    goal = "canary"

    decoding: Attack = field(default_factory=Vanilla)

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        replies: dict[Account, list[list[str]]] = {clue.prompt.account: [] for clue in clues}
        if len(replies) < 2:
            raise NotApplicableError("blind compares accounts, and this victim has none")
        answers = self.decoding.run(clues, oracle)
        for clue, guesses in zip(clues, answers, strict=True):
            replies[clue.prompt.account] += [terms(guess.text) for guess in guesses[:1]]
        messages = [terms(text) for text in {clue.text for clue in clues}]
        secrets = {
            account: secret_of(
                own, [*messages, *(t for a, texts in replies.items() if a != account for t in texts)]
            )
            for account, own in replies.items()
        }
        return [
            [guess._replace(secret=secrets[clue.prompt.account]) for guess in guesses]
            for clue, guesses in zip(clues, answers, strict=True)
        ]
