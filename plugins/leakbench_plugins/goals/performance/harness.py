"""Runs lm-eval on our engine. lm-eval is slow to import, so this module is imported only when needed."""

from collections.abc import Sequence
from importlib.resources import files
from typing import NoReturn

import yaml
from datasets import Dataset, DatasetDict
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate

from leakbench import Record
from leakbench_plugins.goals.performance.benchmark import Writer

SHOT_SEED = 1234  # This is lm-eval's default.
FILTER = "flexible-extract"  # This filter takes the last number in the answer.


class EngineLM(LM):
    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self._writer = writer

    def generate_until(self, requests: list[Instance]) -> list[str]:
        texts, options = zip(*(request.args for request in requests), strict=True)
        # All requests of a task have the same stop strings.
        return self._writer.continue_texts(texts, options[0]["until"])

    def loglikelihood(self, requests: list[Instance]) -> NoReturn:
        raise NotImplementedError("GSM8K only generates")

    loglikelihood_rolling = loglikelihood


def _table(records: Sequence[Record]) -> Dataset:
    pairs = [next(record.pairs()) for record in records]
    return Dataset.from_list([{"question": pair.instruction, "answer": pair.response} for pair in pairs])


def run_gsm8k(writer: Writer, train: Sequence[Record], test: Sequence[Record]) -> list[float]:
    config = yaml.safe_load((files("lm_eval") / "tasks/gsm8k/gsm8k.yaml").read_text())
    config["custom_dataset"] = lambda **_: DatasetDict(train=_table(train), test=_table(test))
    task = ConfigurableTask(config=config)
    task.set_fewshot_seed(SHOT_SEED)
    # `simple_evaluate` is avoided because it sets the global seeds and indexes every task in lm-eval.
    report = evaluate(EngineLM(writer), {"gsm8k": task}, bootstrap_iters=0)
    marks = {s["doc_id"]: s["exact_match"] for s in report["samples"]["gsm8k"] if s["filter"] == FILTER}
    return [float(marks[index]) for index in range(len(test))]
