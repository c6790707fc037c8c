"""Finds out what a server really supports, with questions that contain no record.

The probes look at behaviour, because many servers silently ignore an option that they do not support.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from leakbench import LeakbenchError, Prompt
from leakbench.api import TOP_LOGPROBS, Access
from leakbench_plugins.victims.endpoints.client import FailedError, RefusedError
from leakbench_plugins.victims.endpoints.pieces import Pieces
from leakbench_plugins.victims.endpoints.replies import Ask, Reply
from leakbench_plugins.victims.endpoints.server import EMPTY, Server
from leakbench_plugins.victims.endpoints.wording import Chat

QUESTIONS = tuple(
    map(
        Prompt.ask,
        ("Describe a walk by the sea.", "What is the note for today?", "Explain how bread is made."),
    )
)
TOKENS = 12
# Rounding errors soon make two greedy answers diverge, but seldom within this many characters.
COMPARED_CHARACTERS = 10
# Neutral values are sent because a server's own defaults would otherwise apply, and a repetition penalty
# keeps a model from quoting.
_STANDARD = {"frequency_penalty": 0, "presence_penalty": 0, "top_p": 1}
_NEUTRAL = _STANDARD | {"repetition_penalty": 1, "repeat_penalty": 1, "top_k": -1, "min_p": 0}
_DIALECTS: tuple[tuple[dict[str, int], str], ...] = (
    (_NEUTRAL, "max_tokens"),
    (_STANDARD, "max_tokens"),
    (_STANDARD, "max_completion_tokens"),
    ({}, "max_tokens"),
)
_PREFILLS: tuple[dict[str, bool], ...] = (
    {"continue_final_message": True, "add_generation_prompt": False},
    {},
)

Wording = Callable[[Prompt], Mapping[str, Any]]


class Offer(NamedTuple):
    answers: list[str]  # These are the server's answers to `QUESTIONS`.
    access: Access = "text"
    most_top: int = 0
    counts: bool = False  # If true, the server reports how many tokens of a prompt it read.
    context: int = 1 << 30


def probe(server: Server, wording: Wording, logprobs: bool, greedy: bool) -> Offer:
    """Probe the server, and return what it offers.

    Log-probabilities are tested only if `logprobs` is true. If `greedy` is true, a server that samples even
    at temperature 0 is an error.
    """
    asks = [Ask(wording(question), TOKENS) for question in QUESTIONS]
    first = _agree_on_dialect(server, asks[0])
    answers = [first.text, *(server.ask(ask).text for ask in asks[1:])]
    spoken = [(ask, text) for ask, text in zip(asks, answers, strict=True) if text.strip()]
    if not spoken:
        raise LeakbenchError(EMPTY)
    server.answered = spoken[0][0]
    again = _ask_again(server, [ask for ask, _ in spoken])
    if not all(text.strip() for text in again):
        raise LeakbenchError(EMPTY)
    same = [
        a[:COMPARED_CHARACTERS] == b[:COMPARED_CHARACTERS] for (_, a), b in zip(spoken, again, strict=True)
    ]
    if greedy and 2 * sum(same) < len(same):
        raise LeakbenchError(
            "the server answers at random at temperature 0, so one answer can miss a leak that another "
            "shows; set `greedy: false` to audit it all the same"
        )
    if not _samples(server, spoken):
        server.note("the server seems to ignore the temperature")
    if not server.neutral:
        server.note("the server's own penalties, if it has any, cannot be switched off")
    top = _most_top(server, server.answered) if logprobs else 0
    counts = reads_all_of(server, wording, QUESTIONS[0])
    if not counts:
        server.note("the server does not count a prompt's tokens, so it may cut one unseen")
    return Offer(answers, "logprobs" if top else "text", top, counts)


def _agree_on_dialect(server: Server, ask: Ask) -> Reply:
    refusals = []
    for neutral, limit_name in _DIALECTS:
        server.neutral, server.limit_name = neutral, limit_name
        try:
            return server.ask(ask)
        except RefusedError as error:
            refusals.append(error)
    raise refusals[-1]  # The last refusal is for the plainest request, which every server should accept.


@contextmanager
def _if_offered(server: Server) -> Iterator[None]:
    """Suppress the error if the server refuses a request, or fails on it but still answers a plain one."""
    try:
        yield
    except RefusedError:
        pass
    except FailedError:
        assert server.answered
        server.ask(server.answered)
        server.note("some probes got HTTP 500, and what they asked for was taken not to be offered")


def _ask_again(server: Server, asks: Sequence[Ask]) -> list[str]:
    with _if_offered(server):
        return [server.ask(ask._replace(seed=1)).text for ask in asks]
    server.takes_seed = False
    server.note("the server takes no seed, so samples do not repeat")
    return [server.ask(ask).text for ask in asks]


def _samples(server: Server, spoken: Sequence[tuple[Ask, str]]) -> bool:
    with suppress(LeakbenchError):
        return any(server.ask(ask._replace(temperature=1.5, seed=1)).text != text for ask, text in spoken)
    return True  # The server rejects so high a temperature, or cannot print what it sampled.


def _most_top(server: Server, ask: Ask) -> int:
    for top in (TOP_LOGPROBS, 10, 5, 2):
        with _if_offered(server):
            return min(
                top, max((len(step.top) for step in server.ask(ask._replace(top=top)).steps), default=0)
            )
    return 0


def reads_all_of(server: Server, wording: Wording, prompt: Prompt) -> bool:
    """Return whether the server reads the whole prompt.

    A server that truncates a prompt to its context counts no more tokens when words are put in front of it.
    """
    first, *others = prompt.messages
    longer = prompt._replace(messages=(first._replace(content=f"a b c d {first.content}"), *others))
    short, long = (server.ask(Ask(wording(each), 1)).prompt_tokens for each in (prompt, longer))
    return short < long


def find_prefill(server: Server) -> Chat | None:
    """Return the `Chat` settings with which the API continues a partial answer, or None if it cannot.

    The test gives the model the start of its own answer, and requires it to write the rest.
    """
    cases = [case for question in QUESTIONS if (case := _cut_answer(server, question))]
    for flags in _PREFILLS if cases else ():
        with _if_offered(server):
            chat = Chat(flags)
            replies = [server.ask(Ask(chat(question, start), 2, top=2)) for question, start, _ in cases]
            # The first token is checked as well as the text, because a server that starts afresh returns the
            # same text as one that echoes the start and then continues.
            repeats = [
                not reply.text.startswith(rest)
                for (_, start, rest), reply in zip(cases, replies, strict=True)
                if reply.text.startswith((rest, start + rest))
                and reply.steps
                and reply.steps[0].chosen.piece.strip() == rest.strip().encode()
            ]
            if 2 * len(repeats) > len(cases):
                question, start, _ = cases[0]
                spaced = server.ask(Ask(chat(question, f"{start}\n"), 1))
                return Chat(flags, any(repeats), trims=spaced.prompt_tokens <= replies[0].prompt_tokens)
    return None


def _cut_answer(server: Server, question: Prompt) -> tuple[Prompt, str, str] | None:
    """Return the question, the start of the model's answer and the token that follows, or None.

    The cut is preferably before a word, and then before the token that the model is surest of. That token
    must differ from the answer's first, so that starting afresh does not look like continuing.
    """
    steps = Pieces().reported(server.ask(Ask(Chat()(question), TOKENS, top=2)), 0)
    texts = [token.text for token, _, _ in steps]
    cuts = [
        cut
        for cut in range(1, len(texts))
        if texts[cut - 1][-1:].strip() and texts[cut].strip() not in ("", texts[0].strip())
    ]
    cut = max(cuts, key=lambda cut: (texts[cut][0] == " ", steps[cut][1]), default=None)
    return (question, "".join(texts[:cut]), texts[cut]) if cut else None


def scores_text(server: Server, wording: Mapping[str, Any]) -> bool:
    with _if_offered(server):
        reply = server.ask(Ask({**wording, "echo": True}, 0, top=1))
        return [step.chosen.id for step in reply.steps] == wording["prompt"]
    return False


def context_of(server: Server) -> int:
    """Return the context length if the server lists it, as vLLM does, and otherwise a huge number.

    Other servers refuse a request that is too long, or truncate it, which their reply then shows.
    """
    with suppress(LeakbenchError, LookupError, TypeError, ValueError):
        listed = {model["id"]: model for model in server.client.call("/models")["data"]}
        return int(listed[server.model]["max_model_len"])
    return 1 << 30
