import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakbench.text.segmentation import normalise, sentences, word_end, words

TEXTS = st.text(' \t\n.!?"(aB1猫のー。「」') | st.text()


@settings(derandomize=True, deadline=None)
@given(TEXTS)
def test_pieces_join_to_the_text_and_none_is_blank(text):
    for pieces in (words(text), sentences(text)):
        assert "".join(pieces) == text
        assert all(piece.strip() for piece in pieces) or not text.strip()
        assert not any(piece[0].isspace() for piece in pieces[1:])


@settings(derandomize=True, deadline=None)
@given(TEXTS, st.integers(0, 20))
def test_word_end_is_the_end_of_a_word_that_another_follows(text, near):
    pieces = words(text)
    ends = {len("".join(pieces[:count]).rstrip()) for count in range(1, len(pieces))}
    assert word_end(text, near) == min((end for end in ends if end >= near), default=max(ends, default=None))


@pytest.mark.parametrize(
    "pieces",
    [
        ["  It ", "costs ", "$3.50,\n", "isn't ", "it?"],
        ["我", "用", "Python", "写", "代", "码。"],
        ["「コー", "ヒー」", "を", "飲", "む。"],
        ["한국어는 ", "띄어 ", "쓴다"],
    ],
)
def test_words(pieces):
    assert words("".join(pieces)) == pieces


@pytest.mark.parametrize(
    "pieces",
    [
        ["Mr. Lee paid $3.50 for 0.5 kg. ", "That left 2. ", '"Really?" ', "Yes!"],
        ["1. Add J. Doe, e.g. By hand.\n", "2. Stop."],
        ["def f(a):\n    ", "return a.b if a else 1.5\n\n", "x = y ? A : B;"],
        ["他说「你好。」", "然后走了。", "真的"],
    ],
)
def test_sentences(pieces):
    assert sentences("".join(pieces)) == pieces


def test_normalise():
    assert normalise(" \uff21\u00a0\r\n\ufb01ne cafe\u0301 ") == "A fine café"
