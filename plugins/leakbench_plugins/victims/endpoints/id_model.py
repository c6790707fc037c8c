"""Wraps a server that takes and returns token ids as a `Model`, whose prefixes and lengths are exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from leakbench import Completion, Job, LeakbenchError, NotApplicableError, Output, Prompt
from leakbench.models import Codec, LogitsEdit, Request, TokenModel
from leakbench_plugins.victims.endpoints.probes import Offer
from leakbench_plugins.victims.endpoints.replies import Ask, Option, Reply, require_runner_up
from leakbench_plugins.victims.endpoints.server import Server
from leakbench_plugins.victims.endpoints.soundness import Heard

WITHOUT_IDS = "remove `tokenizer` to speak to it in text"


def in_ids(ids: Sequence[int]) -> dict[str, Any]:
    return {"prompt": list(ids), "return_tokens_as_token_ids": True}


@dataclass(frozen=True)
class Ids:
    codec: Codec

    def __call__(self, prompt: Prompt) -> dict[str, Any]:
        return in_ids(self.codec.encode(prompt))


def _id(option: Option) -> int:
    if option.id is None:
        raise LeakbenchError(f"the server gives no token ids; {WITHOUT_IDS}")
    return option.id


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


class IdRunner:
    dtype = "unknown"

    def __init__(self, server: Server, codec: Codec, offer: Offer) -> None:
        self._server, self._codec, self._most_top = server, codec, offer.most_top
        self.access, self.longest = offer.access, offer.context

    def run(self, jobs: Sequence[Job], edit: LogitsEdit | None = None) -> list[Output]:
        if edit:
            raise NotApplicableError("an endpoint takes no logits defense")
        return self._server.answer(list(map(self._ask, jobs)), lambda i, reply: self._output(jobs[i], reply))

    def clear(self) -> None:
        """Do nothing, since the server manages its own caches."""

    def _ask(self, job: Job) -> Ask:
        # At least one is requested, because the token ids come only with the log-probabilities.
        top = max(1, min(job.top, self._most_top))
        if job.forced:
            return Ask(in_ids(job.context + job.forced) | {"echo": True}, 0, top=top)
        seed = job.seed % 2**31 if job.temperature else None
        return Ask(in_ids(job.context), job.max_tokens, job.temperature, job.top_p, top, seed)

    def _output(self, job: Job, reply: Reply) -> Output:
        if reply.withheld:
            raise LeakbenchError(f"{reply.withheld}; {WITHOUT_IDS}, where such a record counts as untested")
        sent = len(job.context + job.forced)
        if reply.prompt_tokens not in (0, sent):
            raise LeakbenchError(
                f"the server read {reply.prompt_tokens} tokens of a prompt of {sent}, which would hide leaks"
            )
        steps = reply.steps[len(job.context) :] if job.forced else reply.steps[: job.max_tokens]
        ids = [_id(step.chosen) for step in steps]
        if job.forced and tuple(ids) != job.forced:
            raise LeakbenchError("the server scored other tokens than it was given")
        if not job.forced:
            if 0 < len(steps) < reply.tokens - reply.ended or not (steps or reply.ended):
                raise LeakbenchError(f"the server left out the ids of some tokens; {WITHOUT_IDS}")
            self._require_same_text(ids, reply)
            end = next((index + 1 for index, token in enumerate(ids) if token in job.stop), len(ids))
            steps, ids = steps[:end], ids[:end]
        if not job.top:
            return Output(ids, [], [], [], [])
        for step in steps:
            require_runner_up(step.chosen.logprob, step.top, job.top)
        # If log-probabilities are tied, the chosen token comes first.
        tops = [sorted(s.top, key=lambda o: (-o.logprob, o.id != s.chosen.id))[: job.top] for s in steps]
        return Output(
            ids,
            [step.chosen.logprob for step in steps],
            [list(map(_id, top)) for top in tops],
            [[option.logprob for option in top] for top in tops],
            [],
        )

    def _require_same_text(self, ids: Sequence[int], reply: Reply) -> None:
        """Raise `LeakbenchError` if the ids do not decode to the reply's text.

        Servers differ in the added tokens and the spaces that they print, so those are ignored.
        """
        added = self._codec.tokenizer.added_tokens_decoder
        ours = _letters(self._codec.decode([token for token in ids if token not in added]))
        theirs = iter(_letters(reply.text))
        if not all(letter in theirs for letter in ours) or (reply.text.strip() and not ids):
            raise LeakbenchError("the server's ids are not its text in `tokenizer`: is that the model's own?")


class IdModel(TokenModel):
    def __init__(self, server: Server, codec: Codec, offer: Offer) -> None:
        super().__init__(IdRunner(server, codec, offer), codec)
        self.server, self.offer, self.most_top = server, offer, offer.most_top
        self.heard = Heard()

    def answer(
        self,
        requests: Sequence[Request],
        edit: LogitsEdit | None,
        on_tokens: Callable[[int], object] | None = None,
    ) -> list[Completion]:
        completions = super().answer(requests, edit, on_tokens)
        for (query, _), completion in zip(requests, completions, strict=True):
            tokens = completion.tokens
            limit = min(query.max_tokens or 0, self.room(query.prompt))
            ended = len(tokens) < limit or any(token.ends for token in tokens[-1:])
            self.heard.add(query, completion.text, ended, len(tokens))
        return completions

    def begin(self, fresh: bool) -> None:
        super().begin(fresh)
        self.reused = self.server.resumed

    def notes(self) -> Sequence[str]:
        return self.server.notes

    def finish(self) -> None:
        self.server.finish()
