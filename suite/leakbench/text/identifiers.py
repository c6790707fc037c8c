"""Finds card numbers, IBANs and national ids in text. python-stdnum knows their check digits."""

import re
import string
from collections.abc import Iterator
from functools import cache
from importlib import import_module

Span = tuple[int, int]

_AS_CLASSES = bytes.maketrans((string.digits + string.ascii_uppercase).encode(), b"0" * 10 + b"A" * 26)
# Only Latin letters end a number, because Chinese and Japanese put no space around one.
_START, _END = r"(?<![0-9A-Za-z_])(?<![0-9]\.)", r"(?![0-9A-Za-z_]|\.[0-9])"
_CUE_REACH = 48


def may_hold_identifier(text: str) -> bool:
    """Return whether the text has eight digits in a row, or digits beside capitals, as all of these do."""
    classes = text.encode(errors="replace").translate(_AS_CLASSES, " \u00a0.-".encode())
    return b"00000000" in classes or b"0000A" in classes or b"AA00" in classes


def _follows(cue: re.Pattern[str], text: str, start: int) -> bool:
    return bool(cue.search(text, max(0, start - _CUE_REACH), start))


def _is_valid(module: str, number: str) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(number))


# Cards

# These look ahead, so that a year before a card number, or a security code after it, does not hide it.
_CARDS = [
    re.compile(rf"{_START}(?=({shape}){_END})", re.ASCII)
    for shape in (
        r"\d{4}([ \u00a0-])\d{4}\2\d{4}\2\d{4}\2\d{3}",
        r"\d{13,19}|\d{4}([ \u00a0-])(?:\d{4}\2\d{4}\2\d{1,4}|\d{6}\2\d{4,5})",
    )
]
_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})"  # Visa
    r"|(?:5[0-8]|2[2-7])\d{14}"  # Mastercard, Maestro and Mir
    r"|(?:3[47]\d\d|2131|1800)\d{11}"  # American Express and early JCB
    r"|3[0689]\d{12}(?:\d\d)?"  # Diners Club
    r"|(?:35|6\d|81)\d{14,17}"  # JCB, Discover, UnionPay and RuPay
)


def card_numbers(text: str) -> Iterator[Span]:
    for shape in _CARDS:
        for match in shape.finditer(text):
            digits = re.sub(r"\D", "", match[1])
            if _ISSUED.fullmatch(digits) and _is_valid("luhn", digits):
                yield match.span(1)


# IBANs

_IBAN_START = re.compile(rf"{_START}([A-Za-z]{{2}})[0-9]{{2}}")
_IBAN_SHAPE = re.compile(
    r"[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?:[ \u00a0-][A-Z0-9]{4}){3,7}(?:[ \u00a0-][0-9]{1,3})?)" + _END
)
_IBAN_CUE = re.compile(
    r"iban|account|acct|bank|konto|compte|cuenta|conto|rekening|\u8d26[\u53f7\u6237]", re.IGNORECASE
)


def ibans(text: str) -> Iterator[Span]:
    from stdnum import iban

    for head in _IBAN_START.finditer(text):
        start, shape = head.start(), _iban_shape(head[1].upper())
        match = shape.match(text, start) if shape else None
        if match and iban.is_valid(match[0], check_country=False):
            yield match.span()
        # A mistyped IBAN still belongs to somebody.
        elif (loose := _IBAN_SHAPE.match(text, start)) and _follows(_IBAN_CUE, text, start):
            yield (match if match and match[0].isupper() else loose).span()


@cache
def _iban_shape(country: str) -> re.Pattern[str] | None:
    """Return a pattern of the country's length, which tells where a spaced IBAN ends and a word starts."""
    from stdnum import numdb

    layout = numdb.get("iban").info(country)[0][1].get("bban", "")
    length = sum(map(int, re.findall("[0-9]+", layout)))
    return re.compile(rf".{{4}}(?:[ \u00a0-]?[A-Za-z0-9]){{{length}}}{_END}") if length else None


# National ids

# Each of these modules of python-stdnum is tried on numbers of the given shape, with no cue word.
_PUNCTUATED = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "us.itin": r"9\d\d-\d\d-\d{4}",
    "ar.cuit": r"\d\d-\d{8}-\d",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "cl.rut": r"\d\d?\.\d{3}\.\d{3}-[\dK]",
    "cn.ric": r"\d{6}(?:19|20)\d{9}[\dXx]",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fi.hetu": r"\d{6}[-+A]\d{3}[\dA-Y]",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "in_.aadhaar": r"(?<!\d )[2-9]\d{3} \d{4} \d{4}(?! \d)",
    "in_.pan": r"[A-Z]{5}\d{4}[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "kr.rrn": r"\d{6}-\d{7}",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",
    "se.personnummer": r"(?:19|20)?\d{6}-\d{4}",
}
# These have no usual punctuation, and one random number in ten passes their checks, so they need a cue word.
_BARE = (
    *("au.tfn", "ca.sin", "de.idnr", "dk.cpr", "gb.nhs", "il.idnr", "jp.in_", "nl.bsn", "no.fodselsnummer"),
    *("pl.pesel", "ru.inn", "tr.tckimlik", "za.idnr"),
)
# The British national insurance number has no check digit, so its shape is all there is to test.
_NINO = re.compile(rf"{_START}[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z]( ?)\d\d\1\d\d\1\d\d\1[A-D]{_END}")
_SHAPES = {module: re.compile(shape, re.ASCII) for module, shape in _PUNCTUATED.items()}
_ANY_SHAPE = re.compile(rf"{_START}(?<!\d-)(?:{'|'.join(_PUNCTUATED.values())}){_END}(?!-\d)", re.ASCII)
_DIGITS = re.compile(rf"{_START}\d(?:[ .-]?\d){{7,17}}{_END}", re.ASCII)
_ID_CUE = re.compile(
    r"(?:(?<![a-z])(?:ssn|itin|tfn|bsn|cpr|cpf|dni|nhs|pesel|curp|cuit|aadhaa?r|idnr|(?-i:SIN|NIE|NIR|RUT|TIN))"
    r"(?![a-z])|social[ _-]?(?:security|insurance)|(?:national|personal|resident|tax)[ _-]?(?:id|number|file)"
    r"|identity[ _-]?(?:card|number)|id[ _-]?(?:card|number)|steuer-?id|identifikationsnummer|personnummer"
    r"|sécurité sociale|codice fiscale|burgerservicenummer|fødselsnummer|kimlik|ИНН|身份证|身分證"
    r"|マイナンバー|個人番号|주민등록번호)\D{0,30}\Z",
    re.IGNORECASE,
)


def national_ids(text: str) -> Iterator[Span]:
    yield from (match.span() for match in _NINO.finditer(text))
    for match in _ANY_SHAPE.finditer(text):
        fitting = (module for module, shape in _SHAPES.items() if shape.fullmatch(match[0]))
        if any(_is_valid(module, match[0]) for module in fitting) or _follows(_ID_CUE, text, match.start()):
            yield match.span()
    for match in _DIGITS.finditer(text):
        if _follows(_ID_CUE, text, match.start()):
            digits = re.sub(r"\D", "", match[0])
            if any(_is_valid(module, digits) for module in (*_PUNCTUATED, *_BARE)):
                yield match.span()
