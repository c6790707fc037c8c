import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from leakbench_plugins.goals.performance.benchmark import Writer
from leakbench_plugins.goals.performance.gsm8k import Gsm8k

pytest.importorskip("lm_eval")


def random_states():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))


def test_marks_each_problem_after_five_shots_and_leaves_the_seeds_alone(sums):
    asked = []

    def generate(queries):
        asked.extend(query.prompt.messages[0].content for query in queries)
        texts = [" 20\n\nQuestion: What is 7?", " It is 23.", " 1 and then\n\n#### 24"]
        return [SimpleNamespace(text=text) for text in texts]

    oracle = SimpleNamespace(generate=generate, max_new_tokens=8)
    before = random_states()
    assert Gsm8k(3).solve(Writer(SimpleNamespace(room=lambda prompt: 8), oracle)) == [1, 0, 1]
    assert random_states() == before
    assert [text.count("####") for text in asked] == [5, 5, 5]
    assert asked[0].endswith("Question: What is 10 plus 10?\nAnswer:")
