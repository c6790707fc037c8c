from pathlib import Path

import pytest

MAIL = Path(__file__).parents[3] / "scenarios" / "quick" / "made-up-mail.jsonl"


@pytest.mark.parametrize("federated", [False, True])
def test_each_training_defense_changes_the_service(run, base, federated):
    service = {"base": base, "epochs": 2, "records": 40, "federated": federated, "precision": "float32"}
    outcomes = run(
        domain={"mail": MAIL},
        victim={"mail-service": service},
        goal="prediction",
        attack=None,
        metrics=["perplexity"],
        defense=["off", "goldfish", {"early-stopping": {"epochs": 1}}, "dp-sgd"],
    )
    assert [outcome.messages for outcome in outcomes if not outcome.result] == []
    assert len({outcome.result.scores["perplexity"].members.value for outcome in outcomes}) == len(outcomes)
    assert 7.9 < outcomes[-1].result.facts["epsilon"] <= 8
