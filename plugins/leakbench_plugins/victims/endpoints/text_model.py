"""Wraps a server that takes and returns text as a `Model`."""

from collections.abc import Callable, Sequence

from cachetools import LRUCache

from leakbench import (
    Completion,
    LeakbenchError,
    Message,
    Model,
    NotApplicableError,
    Prompt,
    Query,
    Token,
    text_of,
)
from leakbench.api import digest
from leakbench.models import LogitsEdit, Request
from leakbench_plugins.victims.endpoints.pieces import Pieces
from leakbench_plugins.victims.endpoints.probes import Offer, reads_all_of
from leakbench_plugins.victims.endpoints.replies import Ask, Reply
from leakbench_plugins.victims.endpoints.server import Server
from leakbench_plugins.victims.endpoints.soundness import Heard
from leakbench_plugins.victims.endpoints.wording import Chat, Completions

# This many extra alternatives are requested, to replace any that have the same text as another or are only
# part of a character.
SPARE_TOP = 2
ALWAYS_FITS = 256  # A prompt of up to this many characters is assumed to fit in the server's context.
# A reply that ran to a limit of this many tokens or more is checked, if it may be shorter than it claims.
CHECKED_LIMIT, CHECKED_REPLIES = 16, 3
SPLIT_CHARACTERS = "some alternatives were parts of characters, which cannot be followed without `tokenizer`"


class TextModel(Model):
    # No prompt is left out for its length here. A server that lacks room either says so or is caught
    # truncating.
    context = 1 << 30
    dtype = "unknown"

    def __init__(self, server: Server, wording: Chat | Completions, offer: Offer) -> None:
        self.server, self.wording, self.offer = server, wording, offer
        self.access, self.most_top = offer.access, offer.most_top
        self._pieces = Pieces()
        self._fits = ALWAYS_FITS
        self.heard = Heard()
        # This remembers the tokens of answers that ran to the limit, so that a metric which tokenizes one
        # again gets the same length.
        self._unfinished: LRUCache[str, tuple[Token, ...]] = LRUCache(1 << 14)

    def tokens(self, prompt: Prompt, turn: Message) -> tuple[Token, ...]:
        return self._unfinished.get(turn.text) or self._pieces.cut(self.wording.lead(prompt) + turn.text)

    def extended(self, prompt: Prompt, tokens: Sequence[Token]) -> Prompt:
        return prompt._replace(
            opening=prompt.opening + text_of(tokens).removeprefix(self.wording.lead(prompt))
        )

    def room(self, prompt: Prompt) -> int:
        return self.context

    def begin(self, fresh: bool) -> None:
        self.reused = self.server.resumed

    def notes(self) -> Sequence[str]:
        return self.server.notes

    def finish(self) -> None:
        self.server.finish()

    def answer(
        self,
        requests: Sequence[Request],
        edit: LogitsEdit | None,
        on_tokens: Callable[[int], object] | None = None,
    ) -> list[Completion]:
        if edit or any(query.supplied is not None for query, _ in requests):
            raise NotApplicableError("an endpoint in text takes no logits defense and scores no text")
        self._require_room([query.prompt for query, _ in requests])
        asked = [request for request in requests if request.query.max_tokens]
        asks = list(map(self._ask, asked))
        doubtful: list[tuple[Ask, Reply]] = []

        def use(index: int, reply: Reply) -> Completion:
            if self._may_be_capped(asks[index], reply):
                doubtful.append((asks[index], reply))
            completion = self._completion(asked[index].query, reply)
            if on_tokens:
                on_tokens(len(completion.tokens))
            return completion

        answers = iter(self.server.answer(asks, use))
        self._refuse_cap(doubtful)
        if self._pieces.split_characters:
            self.server.note(SPLIT_CHARACTERS)
        return [next(answers) if query.max_tokens else Completion(query.prefix) for query, _ in requests]

    def _may_be_capped(self, ask: Ask, reply: Reply) -> bool:
        """Return whether the reply claims to have run to the limit, and nothing shows that it did."""
        if reply.ended or ask.temperature or ask.max_tokens < CHECKED_LIMIT:
            return False
        if len(reply.steps) >= ask.max_tokens - 1:
            return False
        return not reply.tokens or 2 * len(self._pieces.cut(reply.text)) < ask.max_tokens

    def _refuse_cap(self, doubtful: Sequence[tuple[Ask, Reply]]) -> None:
        """Ask for a little less. A reply that ran to the limit gets shorter, and a capped one does not."""
        shortest = sorted(doubtful, key=lambda each: len(each[1].text) / each[0].max_tokens)[:CHECKED_REPLIES]
        capped = [
            ask.max_tokens
            for ask, reply in shortest
            if self.server.ask(ask._replace(max_tokens=ask.max_tokens * 7 // 8)).text == reply.text
        ]
        if 2 * len(capped) > len(shortest):
            self.server.finish()  # The saved replies are cut too.
            raise LeakbenchError(
                f"the server's replies are cut short of the {capped[0]} tokens asked for, which would hide "
                "leaks; lift its cap, or give it a longer context"
            )

    def _require_room(self, prompts: Sequence[Prompt]) -> None:
        longest = max(prompts, key=lambda prompt: len(prompt.text), default=Prompt(()))
        if self.offer.counts and longest.messages and len(longest.text) > self._fits:
            if not reads_all_of(self.server, self.wording, longest):
                raise LeakbenchError(
                    f"the server cuts a prompt of {len(longest.text):,} characters, which would hide leaks; "
                    "give it a longer context"
                )
            self._fits = len(longest.text)

    def _divided(self, query: Query) -> tuple[str, list[str]]:
        """Split the query's prefix into the text that can be sent and the tokens that cannot.

        The latter are its last tokens, which have no text or end in white space that the server would trim.
        The model has to write them again.
        """
        texts = [token.text for token in query.prefix]
        if query.prefix and query.prefix[0].vocabulary is not self._pieces:
            texts = [text_of(query.prefix)]
        end = len(texts)
        while end and (not texts[end - 1] or (self.wording.trims and texts[end - 1][-1].isspace())):
            end -= 1
        return "".join(texts[:end]), texts[end:]

    def _ask(self, request: Request) -> Ask:
        query, draw = request
        start, tail = self._divided(query)
        wording = self.wording(query.prompt, start)
        top = min(query.top + SPARE_TOP, self.most_top) if query.top or tail else 0
        seed = int(digest(wording, draw), 16) % 2**31 if draw else None
        return Ask(wording, (query.max_tokens or 0) + len(tail), query.temperature, query.top_p, top, seed)

    def _completion(self, query: Query, reply: Reply) -> Completion:
        start, tail = self._divided(query)
        reply = reply._replace(text=self.wording.continuation(query.prompt, start, reply.text))
        self.heard.add(query, reply.text, reply.ended, reply.tokens)
        limit = query.max_tokens or 0
        if self.most_top and (query.top or tail):
            steps = self._pieces.reported(reply, query.top)
            # If the model does not write the tail again, text cannot force it to, so no steps are kept.
            rejoined = [token.text for token, _, _ in steps[: len(tail)]] == tail
            steps = steps[len(tail) :][:limit] if rejoined else []
            tokens, logprobs, top = zip(*steps, strict=True) if steps else ((), (), ())
            completion = Completion(query.prefix, tokens, *((logprobs, top) if query.top else ()))
        else:
            completion = Completion(query.prefix, self._pieces.counted(reply, limit))
        if not reply.ended:
            self._unfinished[completion.text] = completion.prefix + completion.tokens
        return completion
