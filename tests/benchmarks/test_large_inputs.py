"""Work that grows with the data and needs no model."""

import json
import subprocess
import sys
from random import Random

from leakbench.text import bleu_matches, run_matches
from leakbench_plugins.domains.math import Math

SAMPLE = """
from pathlib import Path
from leakbench import Corpus, DataSource, Split
from leakbench.splits import draw_sample
corpus = Corpus.read(*(DataSource.find(name, Path.cwd()) for name in ("train.jsonl", "test.jsonl")))
assert len(draw_sample(Split(corpus.members, corpus.held_out), 256, 0).held_out) == 256
print(open("/proc/self/status").read())
"""


def test_reading_and_sampling_a_million_rows(race, gsm8k, tmp_path, show_peak):
    train, random = Math().load().members, Random(0)
    for name, records, count in (("train.jsonl", train, 1_000_000), ("test.jsonl", gsm8k, 1000)):
        with (tmp_path / name).open("w") as file:
            for _ in range(count):
                question, answer = (random.choice(records).messages[side].text for side in (0, 1))
                print(json.dumps({"question": question, "answer": answer}), file=file)

    def run():
        status = subprocess.check_output([sys.executable, "-c", SAMPLE], cwd=tmp_path, text=True)
        show_peak(status)

    race("A million rows, read and sampled with a control", "leakbench", run)


def test_matching_10000_outputs_against_3000_records(race):
    texts, random = [record.text for record in Math().load().members], Random(0)
    records = texts[:3000]
    outputs = records[:500] + [f"{random.choice(texts[3000:])} {number}" for number in range(9500)]

    def match():
        for found in (bleu_matches(outputs, records, 0.8), run_matches(outputs, records, 25)):
            assert found.records >= set(range(500))

    race("10,000 outputs against 3,000 records", "leakbench", match)
