"""Divides each user's mail into training, validation and test, and never divides a thread."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from random import Random

from leakbench import LeakbenchError, Record
from leakbench.control import fingerprint
from leakbench.text import normalise

# A shorter text, such as "Thanks", is in two rows by chance.
SHORTEST_LINK = 20
FEWEST_ROWS = 20  # for each user, when `records` is given and `users` is not


def with_threads(records: Sequence[Record]) -> list[Record]:
    """Rows get one `group` when the reply of one is the message or the reply of another."""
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
    """The mail of the `users` who wrote most, and of each an equal part of `most` rows."""
    mail = by_user(records)
    if users and len(mail) < users:
        raise LeakbenchError(f"`users: {users}`, but the mail has {len(mail)}")
    chosen = sorted(mail, key=lambda user: (-len(mail[user]), user))[
        : users or (most and max(2, most // FEWEST_ROWS))
    ]
    sizes = [len(mail[user]) for user in chosen]
    # What a user lacks of an equal part, the others make up.
    each = most and bisect_right(
        range(1, sizes[0] + 1), most, key=lambda n: sum(min(n, size) for size in sizes)
    )
    return [r for user in chosen for r in sorted(mail[user], key=lambda r: fingerprint(r, seed))[:each]]


def set_aside(records: Sequence[Record], share: float, seed: int) -> tuple[list[Record], list[Record]]:
    """What is left, and whole threads with up to `share` of each user's rows."""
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
