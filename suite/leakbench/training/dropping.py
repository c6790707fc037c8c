"""Chooses the tokens that the goldfish loss leaves out."""

import hashlib


def is_dropped(ids: tuple[int, ...], position: int, k: int, context: int, seed: int) -> bool:
    """Return true for one position in `k`, by a hash of its token and the `context` tokens before it."""
    passage = repr((seed, ids[max(0, position - context) : position + 1])).encode()
    return int.from_bytes(hashlib.blake2b(passage, digest_size=8).digest()) % k == 0
