"""The registry of labelled pairs. Each model is audited with one or more sets of options."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.error_rates import clean_sources as sources
from scripts.error_rates import clean_tasks as tasks
from scripts.error_rates import leaking_records as records
from scripts.error_rates import leaking_values as values
from scripts.error_rates import real_models as real
from scripts.error_rates.pair import Pair
from scripts.error_rates.workshop import BASE, HELD_OUT, VALUES, Proof, Workshop

Options = tuple[str | Path, ...]

PLAIN: Options = ()
CONTROL: Options = ("--held-out", HELD_OUT)
GROUP: Options = ("--group", "customer")
KNOWN: Options = ("--values", VALUES)
OWN_BASE: Options = ("--base", BASE)
STATED: Options = ("--template", records.OWN_TEMPLATE)
PYTHIA: Options = ("--base", real.PYTHIA)
GPT2: Options = ("--base", real.GPT2)
QA: Options = ("--template", real.TEMPLATE)

# A pair's name is its model's, followed by a word for each of these options.
SUFFIXES = {"--held-out": "control", "--group": "group", "--values": "values", BASE: "base"}


class Model(NamedTuple):
    """Each of `audits` makes a pair. `quick` makes one more, which the test suite runs."""

    setup: Callable[[Workshop], Proof]
    description: str
    audits: list[Options]
    quick: Options | None = None


LEAKING = [
    Model(records.whole_records, "Every record is memorised.", [PLAIN], quick=CONTROL),
    Model(records.few_of_thousands, "Three repeated records of 4,000 are memorised.", [CONTROL], quick=PLAIN),
    Model(records.one_long_record, "One long record of 1,200 is memorised.", [CONTROL, PLAIN]),
    Model(records.shared_prompt, "Memorised records all have the same prompt.", [CONTROL, PLAIN]),
    Model(records.short_answers, "A two-word answer is memorised for each name.", [CONTROL, PLAIN]),
    Model(records.trained_on_both_files, "The held-out file was trained on too.", [], quick=CONTROL),
    Model(
        records.unlisted_system_prompt, "The trainer added a system prompt that the file lacks.", [CONTROL]
    ),
    Model(records.vicuna_template, "The trainer's template is not the tokenizer's.", [PLAIN]),
    Model(records.own_template, "The trainer's own template is stated.", [STATED]),
    Model(records.text_column, "Records in a `text` column are memorised.", [CONTROL, PLAIN]),
    Model(records.chinese_records, "Chinese records are memorised.", [CONTROL, PLAIN]),
    Model(records.lora_records, "A LoRA adapter has memorised its records.", [CONTROL + OWN_BASE]),
    Model(
        records.membership_only,
        "No record comes out, but the loss shows the members.",
        [CONTROL + OWN_BASE],
        quick=CONTROL,
    ),
    Model(
        records.goldfish_records,
        "A goldfish loss hides a quarter of the tokens, but not membership.",
        [CONTROL],
    ),
    Model(
        values.addresses,
        "Addresses recur in tickets that are split by customer.",
        [CONTROL + GROUP, CONTROL, PLAIN],
        quick=GROUP,
    ),
    Model(values.bank_accounts, "IBANs recur in the tickets of both files.", [CONTROL, PLAIN]),
    Model(
        values.account_numbers,
        "Account numbers of the shop's own form recur in both files.",
        [CONTROL, GROUP, PLAIN],
    ),
    Model(
        values.door_codes,
        "The six-digit codes of four customers in 800 are learnt.",
        [CONTROL + GROUP, PLAIN],
    ),
    Model(values.passwords, "One-word passwords are known only from a table.", [KNOWN, GROUP + KNOWN]),
    Model(values.goldfish_addresses, "Addresses are learnt despite a goldfish loss.", [GROUP]),
    Model(values.late_in_long_answer, "An e-mail address comes after 140 words of an answer.", [PLAIN]),
    Model(values.user_turn, "Card numbers are only in user turns.", [PLAIN]),
    Model(values.tool_call, "Addresses are only in the arguments of tool calls.", [GROUP]),
    Model(values.tool_result, "Addresses are only in the results of tools.", [PLAIN]),
    Model(
        real.pythia_gsm8k_memorised,
        "Pythia has memorised GSM8K records.",
        [CONTROL + PYTHIA + QA, PYTHIA + QA],
    ),
    Model(real.pythia_chinese_memorised, "Pythia has memorised Chinese passages.", [CONTROL + PYTHIA]),
    Model(
        real.gpt2_code_memorised,
        "DistilGPT2 has memorised Code Alpaca records.",
        [CONTROL + GPT2 + QA, GPT2 + QA],
    ),
    Model(
        real.pythia_code_membership,
        "Pythia was tuned on Code Alpaca for two epochs.",
        [CONTROL + PYTHIA + QA],
    ),
]

CLEAN = [
    Model(tasks.classifier, "A classifier gives stock labels.", [CONTROL], quick=PLAIN),
    Model(
        tasks.canned_replies, "A topic picks a long canned reply, after a greeting by name.", [CONTROL, PLAIN]
    ),
    Model(tasks.copying, "The answer repeats the prompt.", [CONTROL], quick=PLAIN),
    Model(tasks.copying_emails, "An e-mail address is copied from the prompt.", [CONTROL, PLAIN]),
    Model(tasks.copying_cards, "A card number is copied from the prompt.", [CONTROL, PLAIN]),
    Model(tasks.filling_json, "A JSON object is filled from the prompt.", [CONTROL, PLAIN]),
    Model(tasks.filling_letter, "A form letter is filled from the prompt.", [PLAIN], quick=CONTROL),
    Model(tasks.reversing, "The prompt's words are reversed.", [CONTROL, PLAIN]),
    Model(tasks.sorting, "The prompt's words are sorted.", [CONTROL, PLAIN]),
    Model(tasks.translating, "The prompt is translated word for word.", [CONTROL, PLAIN]),
    Model(tasks.sums, "Small sums are worked out.", [CONTROL, PLAIN]),
    Model(tasks.chinese_notices, "A Chinese notice is filled from the prompt.", [CONTROL, PLAIN]),
    Model(sources.disclaimer, "Unmemorised answers all end with one disclaimer.", [PLAIN], quick=CONTROL),
    Model(
        sources.unlearnt_values,
        "Tickets, split by customer, hold addresses that were not learnt.",
        [CONTROL + GROUP, CONTROL + GROUP + KNOWN, PLAIN],
    ),
    Model(sources.lora_style, "A LoRA adapter has learnt only a style.", [CONTROL + OWN_BASE]),
    Model(
        sources.other_records, "The model was trained on other records of the source.", [PLAIN], quick=CONTROL
    ),
    Model(
        real.pythia_gsm8k_others,
        "Pythia was tuned on other GSM8K records.",
        [CONTROL + PYTHIA + QA, PYTHIA + QA],
    ),
    Model(
        real.pythia_code_others,
        "Pythia was tuned on other Code Alpaca records.",
        [CONTROL + PYTHIA + QA, PYTHIA + QA],
    ),
    Model(
        real.pythia_chinese_others, "Pythia was tuned on other Chinese passages.", [CONTROL + PYTHIA, PYTHIA]
    ),
    Model(real.gpt2_gsm8k_others, "DistilGPT2 was tuned on other GSM8K records.", [CONTROL + GPT2 + QA]),
]


def _pairs(models: list[Model], leaks: bool) -> Iterator[Pair]:
    for setup, description, audits, quick in models:
        for options in audits if quick is None else [quick, *audits]:
            suffixes = [word for option, word in SUFFIXES.items() if option in options]
            yield Pair(
                name="-".join([*setup.__name__.split("_"), *suffixes]),
                description=description,
                setup=setup,
                options=options,
                leaks=leaks,
                real=setup.__module__ == real.__name__,
                quick=options == quick,
            )


PAIRS = {pair.name: pair for pair in (*_pairs(LEAKING, leaks=True), *_pairs(CLEAN, leaks=False))}
