"""Decides which column names may be printed.

In a table without a header the "names" are a record, and in an object keyed by person they are people. No
shape tells `aberg` from `answer`, so a name is printed only if it is made of the usual words of headers.
"""

import re
from collections.abc import Sequence

_WORDS = frozenset(
    """
    a account address age agent amount analysis answer ask assistant at attention author balance bank bic
    bio birth birthdate birthday body born bot call candidate caption card case category cell channel chat
    choice chosen city class client code col column comment company completion complex contact content
    context conversation cot count country created credit customer data dataset date day description
    detail diagnosis dialog dialogue doc document dob domain e email employee employer en entry example
    expected explanation extra family feedback field file final first firstname from full fullname
    function gender generated given gold group history home human iban id index info input instruction
    insurance internal ip item job key kind label lang language last lastname length licence license line
    login mail mask member message meta metadata middle mobile model n name national no non note num
    number of order original out output part passage passport password patient payment person phone place
    plate policy post postal postcode preferred private problem prompt q query question rationale raw
    reason reasoning record ref reference rejected reply request response result review role row salary
    sample say schema score secret security segment sentence session social solution source speaker split
    src ssn state status step story street subject summary surname system tag target task tax tel
    telephone text tgt thinking thought ticket time timestamp title to token tool topic transcript
    translation turn type unnamed url user username utterance uuid value version work zip adresse
    anschrift antwort frage geburtsdatum nachname telefon vorname 姓名 地址 电话 邮箱 问题 回答 答案
    """.split()  # noqa: SIM905
)
_IDENTIFIER = re.compile(r"[^\W\d][\w.-]{0,39}")
_MAX_LISTED = 30


def words_of(name: str) -> list[str]:
    """Return the words of a name such as `firstName`, `first_name` or `First name`, in lower case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)|[_\s./:#()-]+", " ", name).casefold().split()


def is_usual(name: str) -> bool:
    """Return whether the name is made of usual words. It may end in a small number, as `address2` does."""
    words = words_of(re.sub(r"(?<!\d)\d\d?\s*\Z", "", name))
    return bool(words) and all(word in _WORDS or word.removesuffix("s") in _WORDS for word in words)


def may_print(name: str, in_header: bool) -> bool:
    """Return whether a name may be printed. `in_header` says that it stands beside names that are known."""
    return is_usual(name) or (in_header and bool(_IDENTIFIER.fullmatch(name.strip())))


def listing(names: Sequence[str]) -> str:
    """Describe columns that fit no convention, and so may be a record."""
    names = [name.strip() for name in names if name.strip()]
    shown = [*filter(is_usual, names)]
    if len(shown) == len(names):
        return f"columns found: {', '.join(shown[:_MAX_LISTED]) or 'none'}"
    # One usual word among unknown ones may well be a cell, such as a category.
    if 2 * len(shown) <= len(names):
        return "the column names are not shown, as they may be record text (is the header missing?)"
    return f"columns found: {', '.join(shown[:_MAX_LISTED])} and {len(names) - len(shown)} more"
