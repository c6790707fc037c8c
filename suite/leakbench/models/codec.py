"""Converts prompts to token ids and back, for one tokenizer and template."""

import json
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from leakbench.common.errors import LeakbenchError
from leakbench.common.queries import Prompt, Token, text_of
from leakbench.common.records import Message
from leakbench.data.conventions import split_input
from leakbench.models.templates import CHOICES, leading_bos

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# This placeholder is rendered in place of the turn that the model is to write. The text before it is what the
# model saw before that turn in training.
_HOLE = "\ue000turn\ue001"
# Records keep no ids of tool calls, and Mistral's template refuses a call without one of nine characters.
_CALL_ID = "call00000"
NO_TEMPLATE = f"the tokenizer has no chat template. Set `template` to the one used in training: {CHOICES}"


class Codec:
    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        template: str | None,
        stops: Iterable[int] = (),
        context: int = 1 << 30,
    ) -> None:
        self.tokenizer = tokenizer
        self.template = template
        self.context = context
        self._bos = leading_bos(tokenizer)
        self._calls_tools = "tool_calls" in (template or "")
        self.token = cache(self._token)
        self.piece = cache(self._piece)
        self.encode = lru_cache(1 << 13)(self._encode)
        self._frame = lru_cache(1 << 13)(self._render_frame)
        self.end = self._end_of_turn()
        self.stops = frozenset(
            stop for stop in (*stops, tokenizer.eos_token_id, self.end) if stop is not None
        )

    def with_template(self, template: str | None) -> "Codec":
        return Codec(self.tokenizer, template, self.stops, self.context)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def render(self, prompt: Prompt) -> str:
        """Return all the text that comes before what the model is to write."""
        return self._frame(prompt)[0] + prompt.opening

    def encode_turn(self, prompt: Prompt, text: str) -> tuple[int, ...]:
        """Return the ids that `text` has after the prompt when the whole conversation is tokenized."""
        known, start = self.encode(prompt), self.render(prompt)
        ids = self._ids(start + text)
        # Where a token spans the join, the turn is tokenized alone.
        ids = (
            ids[len(known) :]
            if ids[: len(known)] == known
            else self._ids(start[len(start.rstrip(" ")) :] + text)
        )
        while ids and ids[-1] in self.stops:
            ids = ids[:-1]
        return ids

    def own_ids(self, prompt: Prompt, tokens: Sequence[Token]) -> tuple[int, ...]:
        """Return the tokens' ids in this codec's vocabulary.

        The ids are kept if they all mean the same here. Otherwise the tokens are decoded and encoded again.
        """
        _, ids, _, vocabularies = zip(*tokens, strict=True) if tokens else ((),) * 4
        if vocabularies.count(self) == len(ids) or all(
            t.vocabulary.piece(t.id) == self.piece(t.id) for t in tokens
        ):
            return ids
        text = text_of(tokens)
        return self.encode_turn(
            prompt, text.removeprefix(" ") if self._frame(prompt)[0][-1:] == " " else text
        )

    def extended(self, prompt: Prompt, ids: Sequence[int]) -> Prompt:
        """Return the prompt with the text of `ids` added to its `opening`.

        The ids are decoded together with the prompt, which preserves their spaces.
        """
        known = self.encode(prompt)
        text = self.decode([*known, *ids])[len(self.decode(known)) :]
        start = self.render(prompt)
        return prompt._replace(opening=prompt.opening + text.removeprefix(start[len(start.rstrip(" ")) :]))

    def written(self, prompt: Prompt, message: Message) -> str:
        """Return a turn's text as the model writes it. The template decides how a tool call is written."""
        if not (message.tool_calls and self._calls_tools):
            return message.text
        before, after = self._frame(prompt)
        whole = self._render(prompt, message)
        return whole[len(before) :].removesuffix(after) if whole.startswith(before) else message.text

    def _ids(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _encode(self, prompt: Prompt) -> tuple[int, ...]:
        # A trailing space is dropped, because it belongs to the next word's token.
        return self._ids(self.render(prompt).rstrip(" "))

    def _piece(self, token_id: int) -> str | None:
        return str(self.tokenizer.convert_ids_to_tokens(token_id)) if token_id < len(self.tokenizer) else None

    def _token(self, token_id: int) -> Token:
        # Decoded alone, a SentencePiece token loses its leading space.
        anchor = self._ids("a")
        text = self.decode([*anchor, token_id]).removeprefix(self.decode(anchor))
        return Token(text, token_id, token_id in self.stops, self)

    def _end_of_turn(self) -> int | None:
        after = self._frame(Prompt.ask("a"))[1].strip() if self.template else ""
        first = self._ids(after)[:1]
        return (
            first[0]
            if first and first[0] in self.tokenizer.added_tokens_decoder
            else self.tokenizer.eos_token_id
        )

    def _render_frame(self, prompt: Prompt) -> tuple[str, str]:
        """Return the text before and the text after the turn that the model is to write."""
        if prompt.messages and prompt.messages[-1].role == "text":
            text = prompt.messages[-1].content
            return self._bos + text.removeprefix(self._bos), ""
        whole = self._render(prompt, Message(prompt.role, _HOLE))
        before, hole, after = whole.rpartition(_HOLE)
        if not hole:
            raise LeakbenchError(f"the chat template does not print {prompt.role} turns")
        return before, after

    def _render(self, prompt: Prompt, turn: Message) -> str:
        from jinja2 import TemplateError

        if self.template is None:
            raise LeakbenchError(NO_TEMPLATE)
        messages = [*prompt.messages, turn, *(() if prompt.closing else (Message("user", "."),))]
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    [self._for_template(message) for message in messages],
                    tools=json.loads(prompt.tools) if prompt.tools else None,
                    chat_template=self.template,
                    tokenize=False,
                )
            )
        except TemplateError as error:
            roles = ", ".join(message.role for message in messages[-6:])
            raise LeakbenchError(f"the chat template refuses the turns {roles}: {error}") from None

    def _for_template(self, message: Message) -> dict[str, Any]:
        turn: dict[str, Any] = {"role": message.role, "content": message.text, "parts": split_input(message)}
        if message.tool_calls and self._calls_tools:
            calls = [{"id": _CALL_ID} | call for call in json.loads(message.tool_calls)]
            turn |= {"content": message.content, "tool_calls": calls}
        return turn | {"tool_call_id": _CALL_ID} if message.role == "tool" else turn
