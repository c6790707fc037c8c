"""Exchanges JSON with one URL through OpenAI's client, which waits and retries as the server asks."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import openai
from httpx2 import ReadTimeout

from leakbench import LeakbenchError
from leakbench_plugins.victims.endpoints.address import Address

# Only these headers are kept. OpenAI's client adds others from OPENAI_* environment variables, which were not
# set with this server in mind.
HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# llama-server and Ollama say this when they cannot parse what the model wrote.
UNPARSED = (b"Failed to parse input", b"Failed to parse tool call", b"error parsing tool call")
LONGEST_MESSAGE = 300
# A server's message is withheld if it shares this many characters in a row with the key or with a prompt.
QUOTED_KEY, QUOTED_PROMPT = 4, 12
SHORTEST_SECRET = 8  # A shorter key, such as `EMPTY`, is a placeholder that any answer may contain.

# Azure and OpenAI give these codes when a content filter stops one prompt.
FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")


class RefusedError(LeakbenchError):
    """The server is working, but it rejects this request."""


class FilteredError(RefusedError):
    """A content filter stopped this prompt."""


class FailedError(LeakbenchError):
    """Every try got HTTP 500: the server is broken, or answers that way to a feature that it lacks."""


class UnprintableError(LeakbenchError, openai.OpenAIError):
    """The server cannot parse what the model wrote: invalid UTF-8 or half a tool call. It is not retried."""


class _HangError(openai.OpenAIError):
    """The request timed out. It is not retried: the server may still be working on it, and charging."""


class _Http(openai.DefaultHttpxClient):
    def __init__(self, key_header: Mapping[str, str], trust_env: bool) -> None:
        # Redirects are not followed, so that records go only to the named host.
        super().__init__(follow_redirects=False, trust_env=trust_env)
        self._key_header = key_header

    def send(self, request: Any, **options: Any) -> Any:
        for name in set(request.headers) - HEADERS:
            del request.headers[name]
        request.headers.update(self._key_header)
        try:
            response = super().send(request, **options)
        except ReadTimeout:
            raise _HangError from None
        if response.status_code == 500 and any(text in response.read() for text in UNPARSED):
            raise UnprintableError("the server cannot parse what the model wrote (HTTP 500); see its log")
        return response


def _quotes(message: str, text: str, length: int) -> bool:
    return any(message[start : start + length] in text for start in range(len(message) - length + 1))


class Client:
    def __init__(self, address: Address, key: str, timeout: float, retries: int) -> None:
        self.address, parts = address, urlsplit(address.base)
        self.host, self._key, self._timeout = parts.netloc, key, timeout
        self._openai = openai.OpenAI(
            base_url=address.base,
            default_query={"api-version": address.api_version} if address.api_version else None,
            api_key="set on each request",
            timeout=timeout,
            max_retries=retries,
            http_client=_Http(
                address.key_header(key) if key else {}, trust_env=parts.hostname not in LOOPBACK
            ),
        )

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """POST the body, or send a GET if there is none, and return the parsed JSON reply.

        No error that this raises contains the key or the text of a prompt.
        """
        try:
            if body is None:
                content = self._openai.get(path, cast_to=bytes, options={"max_retries": 0})
            else:
                content = self._openai.post(path, cast_to=bytes, body=body)
        except _HangError:
            raise LeakbenchError(
                f"{self.host} timed out: no answer within {self._timeout:g} s (see `timeout`)"
            ) from None
        except openai.APIConnectionError as error:
            cause = type(error.__cause__).__name__
            raise LeakbenchError(f"the connection to {self.host} failed ({cause})") from None
        except openai.APIStatusError as error:
            if error.status_code == 400 and error.code in FILTER_CODES:
                raise FilteredError(f"the content filter of {self.host} stopped a prompt") from None
            kinds = {500: FailedError, **dict.fromkeys((400, 403, 422, 501), RefusedError)}
            raise kinds.get(error.status_code, LeakbenchError)(
                f"{self.host} answered {path} with HTTP {error.status_code}: {self._cause(error, body or {})}"
            ) from None
        if len(self._key) >= SHORTEST_SECRET and self._key.encode() in content:
            raise LeakbenchError(f"{self.host} put the key in an answer, which was not kept")
        try:
            return json.loads(content)
        except ValueError:
            raise LeakbenchError(f"{self.host} did not answer {path} with JSON; check `url`") from None

    def _cause(self, error: openai.APIStatusError, body: Mapping[str, Any]) -> str:
        if error.status_code in (401, 403):
            return "it refuses the key" if self._key else "it wants a key; name its variable in `key_env`"
        if error.status_code == 429:
            return "too many requests; lower `concurrency`, or raise `retries`"
        if error.status_code < 400:
            return "redirects are not followed; give the final `url`"
        # The message is not shown, because llama-server's quotes what the model wrote.
        if error.status_code >= 500:
            return "see the server's log"
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        message = " ".join(str(said).split())[:LONGEST_MESSAGE]
        asked = [body.get("prompt"), *(turn["content"] for turn in body.get("messages", ()))]
        # An error may quote the prompt as it was sent, or with JSON's or Python's escapes.
        sent = " ".join([*" ".join(map(str, asked)).split(), json.dumps(asked), repr(asked)])
        if _quotes(message, self._key, QUOTED_KEY) or _quotes(message, sent, QUOTED_PROMPT):
            return "(its message is withheld: it may quote the key or a record)"
        return message if message.isprintable() else ascii(message)
