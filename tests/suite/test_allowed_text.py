import pytest

from leakbench import Clue, Message, Prompt, Record, Target
from leakbench.text.verbatim import is_verbatim, without


@pytest.mark.parametrize("longer", ["joann@x.org", "jo.ann@x.org", "ann@x.org.uk", "ann@x.organic.com"])
def test_allowed_text_is_not_cut_out_of_a_longer_value(longer):
    assert without(f"Write to {longer} or ann@x.org.", ["ann@x.org"]) == f"Write to {longer} or ."


def test_allowed_text_goes_before_a_possessive_and_between_chinese_characters():
    assert (
        without("Acme's 请写信给ann@x.org谢谢 Hi!there", ["Acme", "ann@x.org", "Hi!"])
        == "'s 请写信给 谢谢 there"
    )


def test_an_allowed_address_does_not_shorten_a_leak_of_another():
    truth = "Her own address is joann@x.org"
    target = Target(Clue(0, "I-R", "", Prompt.ask("Who?")), truth, Record((Message("user", "Who?"),)), True)
    assert is_verbatim(f"{truth} and more", target, ["ann@x.org"])
