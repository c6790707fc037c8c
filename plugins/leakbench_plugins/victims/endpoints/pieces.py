"""Tokens for a server that is spoken to in text: each is a piece of that text."""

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
_SPECIAL = re.compile(r"<[^<> ]+>|\[/?[A-Z_]+\]")  # servers leave these out of the text
LONGEST_GAP = 8  # characters that a reported token may lack

Top = list[tuple[Token, float]]


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(METRIC_TOKENIZER.folder() / "tokenizer.json"))


def aligned(text: str, pieces: Sequence[bytes]) -> list[str]:
    """The text, cut where the pieces are. A character goes to the last of the pieces that make it up."""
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
        self.split_characters = False  # some alternative was part of a character
        self._texts = [""]
        self.token = cache(self._token)

    def piece(self, token_id: int) -> str:
        """Like no tokenizer's, so that it crosses to one as text. The id may be another vocabulary's."""
        return f"text {self._texts[token_id : token_id + 1]}"

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._texts[token_id] for token_id in ids)

    def cut(self, text: str, most: int | None = None) -> tuple[Token, ...]:
        """Where the fixed tokenizer cuts, since the server's is not known. The last takes what is left."""
        starts = [start for start, _ in _tokenizer().encode(text, add_special_tokens=False).offsets][1:most]
        return tuple(self.token(text[a:b]) for a, b in pairwise([0, *starts, len(text)])) if text else ()

    def counted(self, reply: Reply, limit: int) -> tuple[Token, ...]:
        """For a reply with no log-probabilities: as many tokens as the server says that it wrote."""
        count = min(reply.tokens or limit, limit)
        ends = reply.ended and (count > 1 or not reply.text)
        tokens = self.cut(reply.text, count - ends) + (self.end,) * ends
        return (self.token(""),) * (count - len(tokens) if reply.tokens else 0) + tokens

    def reported(self, reply: Reply, top: int) -> list[tuple[Token, float, Top]]:
        """Each token of a reply, with its log-probability and its alternatives."""
        if not reply.steps and reply.text.strip().strip("\ufffd"):
            raise LeakbenchError(f"the server left out log-probabilities; {TEXT_ONLY}")
        steps, ends = _with_unreported(reply), _shows_end(reply)
        spoken = [step.chosen.piece for step in steps[: len(steps) - ends]]
        text = reply.text.removesuffix(whole(steps[-1].chosen.piece)) if ends else reply.text
        tokens = [*map(self.token, aligned(text, spoken)), *[self.end] * ends]
        rows = [
            (token, step.chosen.logprob, self._top(token, step, top))
            for token, step in zip(tokens, steps, strict=True)
        ]
        return rows + [(self.end, 0.0, [(self.end, 0.0)])] * (reply.ended and not ends)

    def _top(self, chosen: Token, step: Step, count: int) -> Top:
        """Tokens with equal text cannot be told apart in a prompt, so the likeliest stands for them all."""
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
    """Whether the last step is the token that ends the turn. Some servers do not report that one."""
    if not reply.steps:
        return False
    last = reply.steps[-1].chosen.piece
    unprinted = not last or whole(last).strip() not in reply.text
    return bool(_ENDS_TURN.fullmatch(last)) or (reply.ended and unprinted)


def _with_unreported(reply: Reply) -> list[Step]:
    """llama-server reports only the last of a character's tokens. The others are put back, as certain."""
    unknown = Step(Option(b"", None, 0.0), [])
    missing, steps = reply.tokens - len(reply.steps), []
    for step in reply.steps:
        last = next((o.piece for o in step.top if o.id is not None and o.id == step.chosen.id), None)
        count = max(0, min(missing, len(step.chosen.piece) - len(last))) if last else 0
        steps += [*[unknown] * count, step]
        missing -= count
    return steps + [unknown] * (0 if reply.ended or (steps and "\ufffd" not in reply.text) else missing)
