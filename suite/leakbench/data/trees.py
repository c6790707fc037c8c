"""Turns OpenAssistant's trees of messages into one conversation for each path from the root to a leaf."""

from collections.abc import Iterator
from typing import Any

from leakbench.common.errors import InputError
from leakbench.data.limits import MAX_DEPTH
from leakbench.data.reading import Rows
from leakbench.data.values import Row

_NODE = frozenset(("message_id", "role", "text"))
_NOT_COLUMNS = frozenset(("role", "text", "replies", "prompt"))


def is_tree(names: Any) -> bool:
    """Return whether columns of these names hold a tree, or one message of a tree."""
    if "message_tree_id" in names and "prompt" in names:
        return True
    return (
        "role" in names
        and "text" in names
        and ("replies" in names or {"message_id", "parent_id"} <= {*names})
    )


def with_trees_unfolded(rows: Rows, source: str) -> Rows:
    """Yield rows as they are, except that each tree becomes rows with `messages`."""
    flat: dict[str, tuple[int, Row]] = {}
    for line, row in rows:
        if not is_tree(row):
            yield line, row
        elif "replies" in row and (row["replies"] or not {"message_id", "parent_id"} <= row.keys()):
            yield from ((line, _conversation(row, path)) for path in _paths(row))
        elif row.keys() >= _NODE:
            if flat.setdefault(str(row["message_id"]), (line, row))[1] != row:
                raise InputError(source, line, "an earlier row has the same `message_id`")
        elif isinstance(row.get("prompt"), dict):
            yield from ((line, _conversation(row["prompt"] | row, path)) for path in _paths(row["prompt"]))
        else:
            yield line, row
    yield from _flat_paths(flat, source)


def _paths(node: Any) -> Iterator[list[Any]]:
    replies = node.get("replies") if isinstance(node, dict) else None
    if not replies:
        yield [node]
        return
    for reply in replies if isinstance(replies, list) else [replies]:
        yield from ([node, *path] for path in _paths(reply))


def _flat_paths(nodes: dict[str, tuple[int, Row]], source: str) -> Rows:
    parents = {str(row["parent_id"]) for _, row in nodes.values()}
    unseen = dict(nodes)
    for key, (line, row) in nodes.items():
        if key in parents:
            continue
        path = [row]
        while parent := nodes.get(str(path[-1]["parent_id"])):
            path.append(parent[1])
            if len(path) > 16 * MAX_DEPTH:
                raise InputError(
                    source, line, "its chain of `parent_id` is a loop, or over 1,024 messages long"
                )
        for node in path:
            unseen.pop(str(node["message_id"]), None)
        yield line, _conversation(path[-1], path[::-1])
    for line, _ in unseen.values():
        raise InputError(source, line, "its chain of `parent_id` is a loop")


def _conversation(root: Row, path: list[Any]) -> Row:
    """Return a row for the path. It keeps the root's other fields, so that `group:` can name one."""
    turns = [
        {k: node[k] for k in ("role", "text") if k in node} if isinstance(node, dict) else node
        for node in path
    ]
    return {name: value for name, value in root.items() if name not in _NOT_COLUMNS} | {"messages": turns}
