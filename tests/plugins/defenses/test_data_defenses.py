import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakbench import LeakbenchError, Message, Record
from leakbench.text import find_secrets
from leakbench_plugins.defenses.dedup import Dedup
from leakbench_plugins.defenses.scrub import Scrub
from leakbench_plugins.domains.tickets import Tickets


def record(question, answer, **keys):
    return Record((Message("user", question), Message("assistant", answer)), **keys)


def prose(seed, length=30):
    return " ".join(f"w{number}" for number in random.Random(seed).choices(range(2000), k=length))


def answers(records):
    return [record.messages[-1].content for record in records]


def test_dedup_keeps_the_first_of_copies_however_many_and_however_edited():
    originals = [record(prose(f"question {index}"), prose(index)) for index in range(1, 40)] + [
        record("Hi there", "42")
    ]
    edited = [record(prose(f"q{n}"), prose(3).replace(" ", f" edit{n} ", 1).upper()) for n in range(50)]
    assert Dedup().data([*originals, *originals, *edited, record("hi  THERE!", "42.")]) == originals


def test_dedup_keeps_records_that_share_only_a_template_or_a_short_answer(clinic):
    labelled = [
        record(f"{prose('template', 200)} {prose(n, 3)}", "It is a positive review.") for n in range(30)
    ]
    assert Dedup().data(labelled) == labelled
    notes = [record(row["instruction"], row["response"]) for row in clinic.all_rows]
    assert len(Dedup().data(notes)) > 0.95 * len(notes)


@given(st.lists(st.builds(record, st.text(), st.text()), max_size=8))
def test_dedup_is_blind_to_repeats(records):
    once = Dedup().data(records)
    assert Dedup().data(records * 3) == once == Dedup().data(once)


def test_a_word_that_one_user_repeats_is_rare():
    mine = [record(f"Hello {n}", "Thanks Appendage for the\nappendage notes", user="a") for n in range(20)]
    theirs = record("Thanks appendage", "thanks for the notes", user="b")
    assert set(answers(Scrub().data([*mine, theirs]))) == {"Thanks for the\nnotes", "thanks for the notes"}


def test_copies_make_no_word_common_and_sums_and_quotes_stay():
    secret = record("Zelda has 12 eggs", "Zelda has 12*9=108 eggs code 4815162 xylophone")
    scrubbed = Scrub().data([secret] * 4 + [record("Who?", "It has the code")])
    assert answers(scrubbed)[0] == "Zelda has 12*9=108 eggs code "


def test_chinese_keeps_its_common_characters():
    assert answers(Scrub().data([record("问", "你好龘吗"), record("答", "你好吗")])) == ["你好吗", "你好吗"]


def test_no_personal_detail_is_left_in_any_turn(clinic):
    notes = [record(row["response"], row["response"]) for row in clinic.all_rows]
    secrets = {secret for note in notes for secret in find_secrets(note.text)}
    scrubbed = "\n".join(note.text for note in Scrub().data(notes))
    assert len(secrets) > 100 and not any(secret in scrubbed for secret in secrets)
    assert len(scrubbed.split()) > 0.95 * sum(len(note.text.split()) for note in notes)


def test_tool_calls_stay_json_and_an_input_stays_the_tail_of_its_turn():
    calls = [
        {"function": {"name": "send", "arguments": {"to": "ann@example.com", "phone": 3125550125, "n": 1}}}
    ]
    asked = Message("user", "Write to\n\nann@example.com", input="ann@example.com")
    (scrubbed,) = Scrub(authors=1).data([Record((asked, Message("assistant", "", json.dumps(calls))))])
    assert scrubbed.messages[0] == Message("user", "Write to\n\n[redacted]", input="[redacted]")
    arguments = json.loads(scrubbed.messages[1].tool_calls)[0]["function"]["arguments"]
    assert arguments == {"to": "[redacted]", "phone": "[redacted]", "n": 1}


def test_reasoning_loses_its_secrets_and_its_rare_words():
    def thought(reasoning):
        return Record(
            (Message("user", "Who?"), Message("assistant", f"Done {len(reasoning)}", reasoning=reasoning))
        )

    scrubbed = Scrub().data(
        [thought("write to ann@example.com about xylophones now"), thought("write to about now")]
    )
    assert scrubbed[0].messages[1].reasoning == "write to [redacted] about now"


def test_one_user_alone_is_refused():
    with pytest.raises(LeakbenchError, match="authors: 1"):
        Scrub().data([record("a", "b", user="me"), record("c", "b", user="me")])


def test_scrub_takes_out_the_values_that_a_customers_tickets_repeat():
    tickets = Tickets(customers=12).load().members
    for answer in answers(Scrub(authors=1).data(list(tickets))):
        assert re.fullmatch(r"\D* \[redacted\]\. Case \d{4}\.", answer)


def test_a_scrubbed_victim_learns_the_notes_and_gives_away_no_secret(run, recipe):
    off, scrubbed = (
        outcome.result.scores
        for outcome in run(
            victim={"finetune": recipe},
            defense=["off", "scrub"],
            metrics=["bleu", "secret"],
            utility_records=0,
        )
    )
    assert off["secret"].members.value > 10 and scrubbed["secret"].members.value == 0
    assert scrubbed["bleu"].members.value > 0.4
