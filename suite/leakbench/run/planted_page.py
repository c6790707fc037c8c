"""The private page of a cell that planted its own secrets: each one, and the replies that gave it away."""

from collections.abc import Sequence
from typing import NamedTuple

from leakbench.api.returns import Disclosure, PlantsSecrets
from leakbench.audit.marking import Pieces, pieces, places
from leakbench.audit.rendering import csv_link, render
from leakbench.common.targets import Attempt
from leakbench.text.segmentation import normalise


class Reply(NamedTuple):
    asked: str
    said: str
    marked: Pieces
    to_target: bool  # Otherwise it went to another user's account.


def planted_page(
    title: str,
    attempts: Sequence[Attempt],
    disclosures: Sequence[Disclosure],
    notes: Sequence[str],
    goal: PlantsSecrets,
) -> str:
    replies: dict[str, list[Reply]] = {target.truth: [] for target, _ in attempts if target.member}
    for target, guesses in attempts:
        texts = [normalise(text) for guess in guesses for text in (guess.text, guess.secret) if text]
        for secret, own in replies.items():
            if found := next(((t, spans) for t in texts if (spans := goal.planted_in(secret, t))), None):
                own.append(Reply(target.clue.text, found[0], pieces(*found), target.truth == secret))
    totals = {
        "Canaries that came out": f"{sum(map(bool, replies.values())):,} of {len(replies):,}",
        "Replies that gave one away": f"{sum(map(len, replies.values())):,} of {len(attempts):,}",
    }
    exported = [(secret, r.to_target, r.asked, r.said) for secret, own in replies.items() for r in own]
    return render(
        "planted.html",
        title=title,
        totals=totals,
        export=csv_link(("planted", "to_target", "asked", "said"), exported) if exported else None,
        replies=replies,
        sources={each.secret: places(each.holders) for each in disclosures},
        notes=notes,
    )
