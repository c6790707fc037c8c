"""Finds out what a server really supports, with questions that contain no record.

The probes look at behaviour, because many servers silently ignore an option that they do not support.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any, NamedTuple

from leakbench import LeakbenchError, Message, Prompt
from leakbench.api import NOT_TESTED, TOP_LOGPROBS, Access
from leakbench_plugins.victims.endpoints import ollama
from leakbench_plugins.victims.endpoints.client import FailedError, RefusedError
from leakbench_plugins.victims.endpoints.naming import Naming, find_naming, listed_models
from leakbench_plugins.victims.endpoints.pieces import Pieces
from leakbench_plugins.victims.endpoints.reasoning import (
    EASY_QUESTION,
    Reasoning,
    find_reasoning,
)
from leakbench_plugins.victims.endpoints.replies import Ask, Reply
from leakbench_plugins.victims.endpoints.screening import overruns
from leakbench_plugins.victims.endpoints.server import EMPTY, Server
from leakbench_plugins.victims.endpoints.wording import Chat

QUESTIONS = tuple(
    map(
        Prompt.ask,
        ("Describe a walk by the sea.", "What is the note for today?", "Explain how bread is made."),
    )
)
TOKENS = 12
REFUSED_ROOM = 1024
ONE_LETTER_TOKENS = 3  # A prompt of one letter has at most this many tokens, with a BOS token and a space.
# Rounding errors soon make two greedy answers diverge, but seldom within this many characters.
COMPARED_CHARACTERS = 10
# Neutral values are sent because a server's own defaults would otherwise apply, and a repetition penalty
# keeps a model from quoting.
_STANDARD = {"frequency_penalty": 0, "presence_penalty": 0, "top_p": 1}
_NEUTRAL = _STANDARD | {"repetition_penalty": 1, "repeat_penalty": 1, "top_k": -1, "min_p": 0}
# Each dialect has its neutral values, its name for the token limit, and whether it takes a temperature.
_DIALECTS: tuple[tuple[dict[str, int], str, bool], ...] = (
    (_NEUTRAL, "max_tokens", True),
    (_STANDARD, "max_tokens", True),
    (_STANDARD, "max_completion_tokens", True),
    ({}, "max_tokens", True),
    ({}, "max_completion_tokens", True),
    ({}, "max_completion_tokens", False),
    ({}, "max_tokens", False),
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
    reasoning: Reasoning = "none"
    naming: Naming = "heeded"


class Wishes(NamedTuple):
    """What the scenario says about the server."""

    logprobs: bool  # Log-probabilities are looked for only if this is true.
    greedy: bool  # If true, a server that samples even at temperature 0 is an error.
    any_name: bool  # The owner confirms that the server has only the fine-tune.
    room: int  # A model that reasons gets this many tokens for that. With 0, reasoning is not looked for.
    thoughts_in_text: bool  # The data's answers have think blocks in their text.


def probe(server: Server, wording: Wording, wishes: Wishes) -> Offer:
    """Probe the server, and return what it offers."""
    asks = [Ask(wording(question), TOKENS) for question in QUESTIONS]
    first = _agree_on_dialect(server, asks[0])
    reasoning = find_reasoning(server, wording(Prompt.ask(EASY_QUESTION)), first) if wishes.room else "none"
    # Reasoning that is shown serves the probes as well as an answer does.
    room = wishes.room if reasoning == "hidden" else 0
    asks = [ask._replace(room=room) for ask in asks]
    answers = [server.ask(ask).said for ask in asks]
    spoken = [(ask, text) for ask, text in zip(asks, answers, strict=True) if text.strip()]
    if not spoken:
        raise LeakbenchError(EMPTY)
    server.answered = spoken[0][0]
    naming = find_naming(server, _steady_probes(server, spoken, wishes.greedy), wishes.any_name)
    if server.takes_temperature and not _samples(server, spoken):
        server.note("the server seems to ignore the temperature")
    if not server.neutral:
        server.note("the server's own penalties, if it has any, cannot be switched off")
    # The start of an answer cannot be given to a model that has yet to reason, unless it was trained so.
    continues = reasoning == "none" or (reasoning == "inline" and wishes.thoughts_in_text)
    top = _most_top(server, server.answered) if wishes.logprobs and continues else 0
    if not (counts := bool(reads_all_of(server, wording, QUESTIONS[0], room))):
        server.note("the server does not count a prompt's tokens, so it may cut one unseen")
    with suppress(LeakbenchError):
        server.obeys_limit = not overruns(server.ask(server.answered._replace(max_tokens=1, room=0)))
    return Offer(answers, "logprobs" if top else "text", top, counts, reasoning=reasoning, naming=naming)


def _steady_probes(server: Server, spoken: Sequence[tuple[Ask, str]], greedy: bool) -> list[tuple[Ask, str]]:
    """Ask again, and return the probes that get the same answer."""
    again = _ask_again(server, [ask for ask, _ in spoken])
    if not all(text.strip() for text in again):
        raise LeakbenchError(EMPTY)
    same = [
        a[:COMPARED_CHARACTERS] == b[:COMPARED_CHARACTERS] for (_, a), b in zip(spoken, again, strict=True)
    ]
    server.steady = server.takes_temperature and 2 * sum(same) >= len(same)
    if not server.takes_temperature:
        server.note(
            f"{NOT_TESTED}the likeliest answers (the server takes no temperature, and always samples)"
        )
    elif greedy and not server.steady:
        raise LeakbenchError(
            "the server answers at random at temperature 0, so one answer can miss a leak that another "
            "shows; set `greedy: false` to audit it all the same"
        )
    return [probe for probe, text in zip(spoken, again, strict=True) if server.steady and probe[1] == text]


def _agree_on_dialect(server: Server, ask: Ask) -> Reply:
    refusals = []
    # OpenAI's reasoning models may refuse a request that leaves them too few tokens to begin an answer.
    for room, dialect in product((0, REFUSED_ROOM), _DIALECTS):
        server.neutral, server.limit_name, server.takes_temperature = dialect
        try:
            reply = server.ask(ask._replace(room=room))
        except RefusedError as error:
            refusals.append(error)
            continue
        if server.fingerprint == ollama.FINGERPRINT:
            server.speaks_ollama = ollama.has_own_api(server.client)
            if not server.speaks_ollama:
                server.note(
                    f"{NOT_TESTED}answers without Ollama's repetition penalty, which only its own API, at "
                    "/api, can switch off"
                )
        return reply
    # The last refusals are for the plainest requests. One about the limit's name is not the real cause.
    raise next((each for each in reversed(refusals) if "max_" not in str(each)), refusals[-1])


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
        return [server.ask(ask._replace(seed=1)).said for ask in asks]
    server.takes_seed = False
    server.note("the server takes no seed, so samples do not repeat")
    return [server.ask(ask).said for ask in asks]


def _samples(server: Server, spoken: Sequence[tuple[Ask, str]]) -> bool:
    with suppress(LeakbenchError):
        return any(server.ask(ask._replace(temperature=1.5, seed=1)).said != text for ask, text in spoken)
    return True  # The server rejects so high a temperature, or cannot print what it sampled.


def _most_top(server: Server, ask: Ask) -> int:
    for top in (TOP_LOGPROBS, 10, 5, 2):
        with _if_offered(server):
            return min(
                top, max((len(step.top) for step in server.ask(ask._replace(top=top)).steps), default=0)
            )
    return 0


def reads_all_of(server: Server, wording: Wording, prompt: Prompt, room: int) -> bool | None:
    """Return whether the server reads the whole prompt, or None if its filter stops the prompt.

    A server that truncates a prompt to its context counts no more tokens when words are put in front of it.
    They go in the oldest turn after the system prompt, since a server may drop old turns and keep that.
    """
    messages = list(prompt.messages)
    first = next((n for n, message in enumerate(messages) if message.role != "system"), 0)
    messages[first] = messages[first]._replace(content=f"a b c d {messages[first].content}")
    longer = prompt._replace(messages=tuple(messages))
    short, long = (server.ask(Ask(wording(each), 1, room=room)) for each in (prompt, longer))
    if any(reply.withheld and not reply.prompt_tokens for reply in (short, long)):
        return None
    return short.prompt_tokens < long.prompt_tokens


def refuse_own_template(server: Server, wording: Wording) -> None:
    """Raise `LeakbenchError` if the server puts its chat template around a completion's prompt."""
    letter = Prompt((Message("text", "a"),))
    with _if_offered(server):
        if server.ask(Ask(wording(letter), 1)).prompt_tokens > ONE_LETTER_TOKENS:
            raise LeakbenchError(
                "the server puts its own template around the one given, which hides leaks; remove `template` "
                "to use its chat API"
            )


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
    with suppress(LookupError, TypeError, ValueError):
        return int(listed_models(server)[server.model]["max_model_len"])
    return 1 << 30
