import re
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from leakbench import LeakbenchError, Message, Oracle, Prompt, Query, Record
from leakbench.api.generating import logits_processors
from leakbench_plugins.defenses.hide_logprobs import HideLogprobs
from leakbench_plugins.defenses.logit_boost import LogitBoost
from leakbench_plugins.defenses.stack import Stack

PAGE = Path(__file__).parents[3] / "docs" / "defenses.md"


def test_the_documented_code_defends_as_the_audit_does(leaky, clinic, serve):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(leaky), AutoTokenizer.from_pretrained(leaky)
    question, answer = clinic.rows[0].values()
    inputs = tokenizer(f"Question: {question}\nAnswer:", return_tensors="pt")
    names = {
        "model": model,
        "tokenizer": tokenizer,
        "inputs": inputs,
        "answers": [" " + row["response"] for row in clinic.rows],
        "records": [Record((Message("user", question), Message("assistant", answer)), user="a")],
        "mail": (answer,),
    }
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(code, names)
    plain, (audited,) = (
        Oracle(serve(leaky), 64, edits=edits).generate([Query(Prompt.ask(question), top=1)])
        for edits in ((), (names["blocking"],))
    )
    written = names["output"].sequences[0, inputs.input_ids.shape[1] :].tolist()
    assert written == [token.id for token in audited.tokens] != [token.id for token in plain[0].tokens]
    assert names["shown"] == list(map(round, audited.logprobs)) and names["mail_to_use"] == ()
    boosted = model.generate(
        inputs.input_ids.flip(1),
        max_new_tokens=8,
        logits_processor=logits_processors(LogitBoost(0.99)),
        return_dict_in_generate=True,
        output_scores=True,
    )
    assert all(scores.softmax(-1).max() >= 0.99 for scores in boosted.scores)


def test_a_response_defense_is_not_dropped_in_silence():
    with pytest.raises(LeakbenchError, match="responses"):
        logits_processors(Stack((LogitBoost(), HideLogprobs())))
