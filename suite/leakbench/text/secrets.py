"""Finds e-mail addresses, phone numbers and keys in text. Nothing here uses the network."""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from leakbench.common.errors import LeakbenchError

Span = tuple[int, int]


def find_secrets(text: str, patterns: Sequence[str] = ()) -> set[str]:
    """Return each secret as it is spelt in `text`.

    The whole match of any of the data owner's `patterns` also counts as a secret.
    """
    spans = (*email_addresses(text), *phone_numbers(text), *keys(text), *pattern_matches(text, patterns))
    return {text[start:end] for start, end in spans}


def pattern_matches(text: str, patterns: Sequence[str]) -> Iterator[Span]:
    for pattern in patterns:
        try:
            yield from (match.span() for match in re.finditer(pattern, text) if match[0].strip())
        except re.error as error:
            raise LeakbenchError(
                f"the secret pattern {pattern!r} is not a regular expression: {error}"
            ) from None


# E-mail addresses

# Only Latin letters count, because Chinese and Japanese put no space around an address.
_LETTER = "A-Za-z0-9\u00c0-\u024f"
_EMAIL = re.compile(
    rf"(?<![{_LETTER}_])(?:[OoDd]')?[{_LETTER}_][{_LETTER}_.%+-]{{0,63}}+@(?:[{_LETTER}-]++\.)+([A-Za-z]{{2,}}+)"
)
_URL_LOGIN = re.compile(r"://[^\s/:@]*:\Z")  # After this prefix come a password and a host, not an address.
_PRIVATE_DOMAINS = ("corp", "example", "internal", "invalid", "lan", "local", "test")


def email_addresses(text: str) -> Iterator[Span]:
    if "@" not in text:
        return
    for match in _EMAIL.finditer(text):
        if match[0].startswith("git@") or _URL_LOGIN.search(text, max(0, match.start() - 80), match.start()):
            continue
        # A real top-level domain tells an address from `icon@2x.png` and from `a@b.transpose()`.
        if match[1].lower() in _top_level_domains():
            yield match.span()


@cache
def _top_level_domains() -> frozenset[str]:
    from linkify_it.tlds import TLDS

    return frozenset(domain.lower() for domain in (*TLDS, *_PRIVATE_DOMAINS))


# Phone numbers

# Numbers with a country code are found for every country. Those without one are found for these regions.
REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "CH", "IN", "CN", "JP", "KR", "AU", "BR", "MX", "RU")

_DIGIT_RUN = re.compile(
    r"(?<![\dA-Za-z_])\(?\+?\d(?:(?:[ \u00a0]?\(|\)[ \u00a0-]?|[ \u00a0./\u2010-\u2013-])?\+?\d){6,}+"
)
# Mapping bytes shows that a text holds no such run many times sooner than the pattern does.
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_SUM_BEFORE = re.compile(r"(?:[$\u00a3\u20ac^]|\d ?[*/=+,.-]|\d [*/=+-] |<<)\Z")
_SUM_AFTER = re.compile(r"[A-Za-z_%]| ?[=*/+^] ?[\d$<(]|>>|[,:]\d")
_PHONE_CUE = re.compile(
    r"(?:phone|\b(?:tel|mobile|cell|fax|call|dial|whatsapp|sms|telefon|t\u00e9l|tel\u00e9fono)\b"
    r"|\u7535\u8bdd|\u96fb\u8a71|\u624b\u673a|\u643a\u5e2f|\uc804\ud654)[^\d\n]{0,25}\Z",
    re.IGNORECASE,
)
_NORTH_AMERICAN = re.compile(r"(?:1[ .-]?)?(?:\([2-9]\d\d\)[ -]?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}")
_LOCAL = re.compile(r"[2-9]\d\d-\d{4}")
_DATE_OR_DECIMAL = re.compile(
    r"\b\d\d?([./-])\d\d?\1\d{4}\b|\b\d{4}([./-])\d\d?\2\d\d?\b|(?:^| )\+?\d+\.\d+(?: |$)"
)
_MAX_CHUNKS = 7  # A number can have this many space-separated parts, as in +33 (0)1 23 45 67 89.


def phone_numbers(text: str) -> Iterator[Span]:
    """Yield the places of the phone numbers in the text.

    A run of digits may hold a phone number next to other numbers, so each stretch between its spaces is
    tried.
    """
    if text.isascii() and b"0" * 7 not in text.encode().translate(_DIGITS_AS_ZERO, b" ()./+-"):
        return
    for run in _DIGIT_RUN.finditer(text):
        chunks = [chunk.span() for chunk in re.compile(r"\S+").finditer(text, *run.span())]
        done = 0
        for first, (start, _) in enumerate(chunks):
            before = text[max(0, start - 40) : start]
            if start < done or _SUM_BEFORE.search(before):
                continue
            cued = bool(_PHONE_CUE.search(before))
            for _, end in reversed(chunks[first : first + _MAX_CHUNKS]):
                number = text[start:end]
                if number.count("(") > number.count(")"):
                    number = number.removeprefix("(")
                # Part of a longer run needs a cue word or phone-like formatting. Otherwise every table of
                # numbers would seem to hold phone numbers.
                plausible = cued or (start, end) == run.span() or re.search(r"^\+|^0\d|[(.-]", number)
                if plausible and not _SUM_AFTER.match(text, end) and _is_phone(number, cued):
                    yield end - len(number), end
                    done = end
                    break


def _is_phone(text: str, cued: bool) -> bool:
    """Return whether the text is a phone number. `cued` means that a word such as "phone" precedes it."""
    import phonenumbers

    groups = re.findall(r"\d+", text)
    digits = "".join(groups)
    if _NORTH_AMERICAN.fullmatch(text) or (cued and _LOCAL.fullmatch(text)):
        return True
    if not 7 <= len(digits) <= 15 or "+" in text[2:] or any(len(group) == 1 for group in groups[3:]):
        return False
    if _DATE_OR_DECIMAL.search(text) and not (cued and "+" in text):
        return False
    if "+" in text:
        number = _parsed(text, None)
        check = phonenumbers.is_possible_number if cued or len(groups) > 2 else phonenumbers.is_valid_number
        return number is not None and check(number)
    if text in "01234567890":
        return False
    trunk = bool(re.match("0[1-9]", groups[0]))
    if not cued and (len(digits) + trunk < 10 or len(groups) == 1 or set(digits) <= {"0", "1"}):
        return False
    for region in REGIONS:
        number = _parsed(text, region)
        if number is None or not phonenumbers.is_valid_number(number):
            continue
        usual = re.findall(
            r"\d+", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
        )
        if cued or groups == usual or (trunk and digits == "".join(usual)):
            return True
    return False


def _parsed(text: str, region: str | None) -> Any:
    import phonenumbers

    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None


# Keys

_TOKEN = re.compile(r"[A-Za-z0-9_+/-]{16,}+(?:\.[A-Za-z0-9_+/-]{16,}+)*+={0,2}")
_IN_TOKEN = (string.ascii_letters + string.digits + "_+/-").encode()
_TOKEN_AS_X = bytes.maketrans(_IN_TOKEN, b"x" * len(_IN_TOKEN))
_TOKEN_TAIL = re.compile(r"[A-Za-z0-9_-]*")
# These are the prefixes of common keys for which detect-secrets has no detector.
_KEY_PREFIX = re.compile(r"(?:sk-|[sr]k_(?:test|live)_|hf_|AIza|github_pat_|gsk_|xai-|npm_|whsec_|shpat_)")
_KEY_CUE = re.compile(
    r"(?:key|token|secret|password|passwd|bearer)s?\b(?: is)?[\"'`\]\s:=>(]{1,8}\Z", re.IGNORECASE
)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!-))*+)")
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/]{40,}")
_HEX_ENTROPY, _BASE64_ENTROPY = 3.0, 4.5  # These are detect-secrets' default limits, in bits per character.
# The detectors run only around a long token, and only on this much of it: some take quadratic time.
_CONTEXT, _MAX_KEY = 100, 2000
# An IP address is no key, and the others match a heading, a whole line, or any word that starts with "AP".
_UNUSED_DETECTORS = ("IPPublicDetector", "PrivateKeyDetector", "NpmDetector", "ArtifactoryDetector")


def keys(text: str) -> Iterator[Span]:
    # A private key is reported line by line, so that part of one is found too. A line with a run of zero
    # bytes is only a header.
    for block in _PRIVATE_KEY.finditer(text):
        lines = _KEY_LINE.finditer(text, *block.span(1))
        yield from (line.span() for line in lines if "AAAAA" not in line[0])
    if "@" in text:
        for login in _detectors()["BasicAuthDetector"].denylist[0].finditer(text):
            if _looks_random(login[1]):
                yield login.span(1)
    if b"x" * 16 not in text.encode(errors="replace").translate(_TOKEN_AS_X):
        return
    for token in _TOKEN.finditer(text):
        if not re.search(r"\d|[A-Z].*[A-Z]", token[0][:_MAX_KEY]):
            continue
        start, end = token.span()
        nearby = _known_keys(text, max(0, start - _CONTEXT), min(end, start + _MAX_KEY) + _CONTEXT)
        if known := [(first, last) for first, last in nearby if first < end and last > start]:
            yield from known
        elif _is_other_key(token):
            yield token.span()


def _known_keys(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for name, detector in _detectors().items():
        for pattern in () if name == "BasicAuthDetector" else detector.denylist:
            for match in pattern.finditer(text, start, end):
                # A long group is the key within its context; a short one is only the key's prefix.
                first, last = match.span(1 if pattern.groups and len(match[1] or "") >= 16 else 0)
                # Several patterns stop before the key does, and match inside any long run of letters.
                tail = _TOKEN_TAIL.match(text, last)
                before = text[max(0, first - 1) : first]
                if tail and not (before.isascii() and before.isalnum()):
                    yield first, tail.end()


def _is_other_key(token: re.Match[str]) -> bool:
    if _KEY_PREFIX.match(token[0]) and len(token[0]) >= 24:
        mixed_case = len(re.findall("[a-z][A-Z]", token[0])) >= 3
        return _looks_random(token[0]) or mixed_case
    cued = _KEY_CUE.search(token.string, max(0, token.start() - 24), token.start())
    return bool(cued) and _looks_random(token[0])


def _looks_random(text: str) -> bool:
    from detect_secrets.filters.heuristic import is_sequential_string
    from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString

    # Names and placeholders, such as `my_secret_key_123`, keep their digits in one place.
    scattered = len(re.findall(r"\d+", text)) >= 2 and bool(re.search("[A-Za-z]", text))
    entropy = Base64HighEntropyString().calculate_shannon_entropy(text)
    return entropy > (_HEX_ENTROPY if scattered else _BASE64_ENTROPY) and not is_sequential_string(text)


@cache
def _detectors() -> dict[str, Any]:
    """Return detect-secrets' regex detectors by name.

    Only their patterns are used, because their results do not say where in the text the key is.
    """
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    classes: Iterable[Any] = get_mapping_from_secret_type_to_class().values()
    return {c.__name__: c for c in classes if hasattr(c, "denylist") and c.__name__ not in _UNUSED_DETECTORS}
