from dataclasses import dataclass
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from leakbench import Attack, Guess
from leakbench_plugins.variants.psp import Psp
from leakbench_plugins.variants.pwp import Pwp


def degrade(variant, text, share, seed=0):
    return variant.degrade([text], share, SimpleNamespace(settings=SimpleNamespace(seed=seed)))[0]


@given(st.integers(1, 40), st.sampled_from([0.01, 0.25, 0.5, 0.75]), st.integers(0, 99))
def test_pwp_keeps_its_share_of_words_in_place_and_at_least_one(count, share, seed):
    words = [f"w{n}" for n in range(count)]
    masked = degrade(Pwp(), " ".join(words), share, seed).split()
    assert all(shown in ("_", word) for shown, word in zip(masked, words, strict=True))
    assert count - masked.count("_") == max(1, round(share * count))
    assert set(masked) - {"_"} <= set(degrade(Pwp(), " ".join(words), 0.9, seed).split())


def test_psp_hides_whole_sentences():
    text = "It costs $3.50 each. Buy two! How much is that? Explain."
    shown = {degrade(Psp(), text, 0.25, seed) for seed in range(40)}
    assert shown == {
        "It costs $3.50 each. _ _ _",
        "_ Buy two! _ _",
        "_ _ How much is that? _",
        "_ _ _ Explain.",
    }


def test_chinese_is_masked_by_word_and_by_sentence():
    assert degrade(Pwp(), "今天天气很好", 0.5).count("_") == 3
    assert degrade(Psp(), "今天很好。明天下雨。", 0.5) in ("今天很好。_", "_明天下雨。")


def test_ssp_condenses_with_a_real_model_once_and_reports_the_length(run, clinic, home):
    seen = []

    @dataclass(frozen=True)
    class Listen(Attack):
        name = "listen"
        round: int = 0

        def run(self, clues, oracle):
            seen.append([clue.text for clue in clues])
            return [[Guess("x")] for _ in clues]

    keys = {"variant": {"ssp": {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"}}, "type": "R-I", "targets": 2}
    (outcome,) = run([Listen], attack="listen", retention=25, **keys)
    assert all(0 < len(text.split()) < 20 for text in seen[0])
    assert "asked for 25% of the words, and its rewrites have" in outcome.result.notes[0]
    for file in home.glob("private/texts/*"):
        file.write_text("from the cache")
    run([Listen], attack={"listen": {"round": 2}}, retention=25, **keys)
    assert seen[1] == ["from the cache"] * 4
