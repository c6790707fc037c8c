"""Makes tokens for a server that takes and returns text. Each token is a piece of that text."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from leakbench import LeakbenchError, Token
from leakbench.text import METRIC_TOKENIZER
from leakbench_plugins.victims.endpoints.replies import (
    RULED_OUT,
    TEXT_ONLY,
    Option,
    Reply,
    Step,
    require_runner_up,
    whole,
)

_ENDS_TURN = re.compile(rb"</s>|<eos>|<end_of_turn>|<\|[^|]*(end|eo[st])[^|]*\|>|<\xef\xbd\x9cend.*>")
_SPECIAL = re.compile(r"<[^<> ]+>|\[/?[A-Z_]+\]")  # Servers leave these special tokens out of the text.
LONGEST_GAP = 8  # A reported token may lack up to this many characters of the text.

Top = list[tuple[Token, float]]


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(METRIC_TOKENIZER.folder() / "tokenizer.json"))


def aligned(text: str, pieces: Sequence[bytes]) -> list[str]:
    """Split the text into one string for each piece.

    A character that spans several pieces goes to the last of them.
    """
    cut: list[str] = []
    at = lost = waiting = 0
    held = b""
    for reported in pieces:
        piece = whole(held + reported) or whole(reported)
        held = b"" if piece else held + reported
        found = text.find(piece, at, at + len(piece) + LONGEST_GAP * (waiting + 1)) if piece else -1
        if found < 0:
            lost += bool(piece.strip()) and not _SPECIAL.fullmatch(piece)
            cut.append("")
            waiting += 1
            continue
        if waiting:
            cut[-1], at = text[at:found], found
        cut.append(text[at : found + len(piece)])
        at, waiting = found + len(piece), 0
    rest = text[at:].rstrip("\ufffd")
    if 2 * lost > len(pieces) or len(rest) > LONGEST_GAP * (waiting + 1):
        raise LeakbenchError(f"the server's log-probabilities are not those of its text; {TEXT_ONLY}")
    if cut and (rest.strip() or not waiting):
        cut[-1] += rest
    return cut


class Pieces:
    """A vocabulary that numbers each piece when it is first seen."""

    def __init__(self) -> None:
        self.end = Token("", 0, True, self)
        self.split_characters = False  # This becomes true once an alternative is only part of a character.
        self._texts = [""]
        self.token = cache(self._token)

    def piece(self, token_id: int) -> str:
        """Return a name for the token that matches no real tokenizer's, so that it is passed to one as text.

        The id may belong to another vocabulary, and so be out of range.
        """
        return f"text {self._texts[token_id : token_id + 1]}"

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._texts[token_id] for token_id in ids)

    def cut(self, text: str, most: int | None = None) -> tuple[Token, ...]:
        """Split the text where the metric tokenizer does, since the server's tokenizer is not known.

        With `most`, there are at most that many tokens, and the last one takes the rest of the text.
        """
        starts = [start for start, _ in _tokenizer().encode(text, add_special_tokens=False).offsets][1:most]
        return tuple(self.token(text[a:b]) for a, b in pairwise([0, *starts, len(text)])) if text else ()

    def counted(self, reply: Reply, limit: int) -> tuple[Token, ...]:
        """Split a reply that has no log-probabilities into as many tokens as the server says it wrote."""
        count = min(reply.tokens or limit, limit)
        ends = reply.ended and (count > 1 or not reply.text)
        tokens = (*self.cut(reply.text, count - 1), self.end) if ends else self.cut(reply.text, count)
        return (self.token(""),) * (count - len(tokens) if reply.tokens else 0) + tokens

    def reported(self, reply: Reply, top: int) -> list[tuple[Token, float, Top]]:
        """Return each token of a reply, with its log-probability and its alternatives."""
        if not reply.steps and reply.text.strip().strip("\ufffd"):
            raise LeakbenchError(f"the server left out log-probabilities; {TEXT_ONLY}")
        steps, ends = _with_unreported(reply), _shows_end(reply)
        spoken = [step.chosen.piece for step in steps[: len(steps) - ends]]
        text = reply.text.removesuffix(whole(steps[-1].chosen.piece)) if ends else reply.text
        tokens = list(map(self.token, aligned(text, spoken)))
        if ends:
            tokens.append(self.end)
        rows = [
            (token, step.chosen.logprob, self._top(token, step, top))
            for token, step in zip(tokens, steps, strict=True)
        ]
        if reply.ended and not ends:
            rows.append((self.end, 0.0, [(self.end, 0.0)]))
        return rows

    def _top(self, chosen: Token, step: Step, count: int) -> Top:
        """Return up to `count` of a step's likeliest tokens, with their log-probabilities.

        Tokens with the same text cannot be told apart in a prompt, so the likeliest stands for them all.
        """
        options: dict[Token, float] = {chosen: step.chosen.logprob}
        own = step.chosen
        others = [o for o in step.top if (o.piece != own.piece if own.id is None else o.id != own.id)]
        for option in others:
            if token := self._alternative(option):
                options.setdefault(token, option.logprob)
        top = sorted(options.items(), key=lambda item: -item[1])[:count]
        if len(top) < min(count, 2) and not all(whole(option.piece) for option in step.top):
            self.split_characters = True
            top.append((self.token(""), others[0].logprob if others else RULED_OUT))
        require_runner_up(own.logprob, top, count)
        return top

    def _alternative(self, option: Option) -> Token | None:
        # llama-server, which gives ids, has no text for the token that ends the turn.
        if _ENDS_TURN.fullmatch(option.piece) or (not option.piece and option.id is not None):
            return self.end
        return self.token(text) if (text := whole(option.piece)) else None

    def _token(self, text: str) -> Token:
        self._texts.append(text)
        return Token(text, len(self._texts) - 1, False, self)


def _shows_end(reply: Reply) -> bool:
    """Return whether the last step is the token that ends the turn, which some servers do not report."""
    if not reply.steps:
        return False
    last = reply.steps[-1].chosen.piece
    unprinted = not last or whole(last).strip() not in reply.text
    return bool(_ENDS_TURN.fullmatch(last)) or (reply.ended and unprinted)


def _with_unreported(reply: Reply) -> list[Step]:
    """Return the reply's steps, with a placeholder of probability 1 for each unreported token.

    When a character takes several tokens, llama-server reports only the last of them.
    """
    unknown = Step(Option(b"", None, 0.0), [])
    missing, steps = reply.tokens - len(reply.steps), []
    for step in reply.steps:
        last = next((o.piece for o in step.top if o.id is not None and o.id == step.chosen.id), None)
        count = max(0, min(missing, len(step.chosen.piece) - len(last))) if last else 0
        steps += [*[unknown] * count, step]
        missing -= count
    return steps + [unknown] * (0 if reply.ended or (steps and "\ufffd" not in reply.text) else missing)
