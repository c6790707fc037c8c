"""Divides each user's mail into training, validation and test, and never divides a thread."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from random import Random

from leakbench import LeakbenchError, Record
from leakbench.control import fingerprint
from leakbench.text import normalise

# A text needs this many characters to link two rows. A shorter one, such as "Thanks", recurs by chance.
SHORTEST_LINK = 20
# If `records` is given and `users` is not, users are chosen so that each has about this many rows.
FEWEST_ROWS = 20


def with_threads(records: Sequence[Record]) -> list[Record]:
    """Return the records with `group` set to their thread.

    Two rows are in one thread if the reply of one is the message or the reply of the other.
    """
    from scipy.cluster.hierarchy import DisjointSet

    threads = DisjointSet(range(len(records)))
    texts = [[normalise(message.text) for message in record.messages] for record in records]
    writer = {own[-1]: index for index, own in enumerate(texts) if len(own[-1]) >= SHORTEST_LINK}
    for index, own in enumerate(texts):
        for text in filter(writer.__contains__, own):
            threads.merge(index, writer[text])
    names: dict[int, str] = {}
    for thread in threads.subsets():
        names |= dict.fromkeys(thread, min(fingerprint(records[index]) for index in thread).hex())
    return [record._replace(group=names[index]) for index, record in enumerate(records)]


def by_user(records: Iterable[Record]) -> dict[str, list[Record]]:
    mail: dict[str, list[Record]] = {}
    for record in records:
        mail.setdefault(record.user or "", []).append(record)
    return mail


def subscribers(records: Sequence[Record], users: int | None, most: int | None, seed: int) -> list[Record]:
    """Return the mail of the `users` who wrote most, with up to `most` rows shared equally among them."""
    mail = by_user(records)
    if users and len(mail) < users:
        raise LeakbenchError(f"`users: {users}`, but the mail has {len(mail)}")
    chosen = sorted(mail, key=lambda user: (-len(mail[user]), user))[
        : users or (most and max(2, most // FEWEST_ROWS))
    ]
    sizes = [len(mail[user]) for user in chosen]
    # If a user has fewer rows than an equal share, the other users make up the difference.
    each = most and bisect_right(
        range(1, sizes[0] + 1), most, key=lambda n: sum(min(n, size) for size in sizes)
    )
    return [r for user in chosen for r in sorted(mail[user], key=lambda r: fingerprint(r, seed))[:each]]


def set_aside(records: Sequence[Record], share: float, seed: int) -> tuple[list[Record], list[Record]]:
    """Set aside whole threads with up to `share` of each user's rows. Return the rest, then those."""
    room = {user: round(share * len(mail)) for user, mail in by_user(records).items()}
    threads: dict[str, list[Record]] = {}
    for record in records:
        threads.setdefault(record.group or fingerprint(record).hex(), []).append(record)
    left: list[Record] = []
    taken: list[Record] = []
    for name in Random(seed).sample(sorted(threads), len(threads)):
        needed = Counter(record.user or "" for record in threads[name])
        if all(count <= room[user] for user, count in needed.items()):
            taken += threads[name]
            room |= {user: room[user] - count for user, count in needed.items()}
        else:
            left += threads[name]
    return left, taken
