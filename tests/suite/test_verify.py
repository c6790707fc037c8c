"""Honest results pass `verify`. Altered ones, and those that cannot be rerun here, do not."""

import json
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from leakbench import hookimpl
from leakbench.api.registry import Registry
from leakbench.scenario.cells import read_scenario
from leakbench.stats.intervals import summarise
from leakbench.store.identity import describe
from leakbench.verify.resolving import Resolver
from leakbench.verify.submission import Verification, result_files
from leakbench_plugins.victims.checkpoint import Checkpoint

ROOT = Path(__file__).parents[2]


@pytest.fixture
def verify(tmp_path, home):
    def report(reruns=1, seed=0, plugins=(), folder=home / "results"):
        verification = Verification(Registry(plugins), tmp_path)
        lines = list(verification.run(result_files([folder]), reruns, seed))
        assert lines[-1].startswith("NOT VERIFIED") == bool(verification.failed)
        return "\n".join(lines)

    return report


@pytest.fixture
def alter(home):
    """Changes the one stored result. With `rescore`, its scores are made to follow from its rows again."""

    def change(edit, rescore=False):
        (file,) = home.glob("results/*/*/*.json")
        result = json.loads(file.read_text())
        edit(result)
        for name, score in result["scores"].items() if rescore else ():
            sides = ([r["scores"][name] for r in result["rows"] if r["member"] is m] for m in (True, False))
            result["scores"][name] = summarise(*sides, score["scale"]).model_dump()
        file.write_text(json.dumps(result))

    return change


def controls(result):
    return [row["scores"] for row in result["rows"] if not row["member"]]


def test_every_reference_result_is_consistent(verify):
    assert verify(0, folder=ROOT / "leaderboard/results").startswith("CONSISTENT")


def test_the_settings_in_a_result_give_back_each_shipped_scenarios_cell():
    registry = Registry()
    for path in ROOT.glob("scenarios/*/*.audit.yaml"):
        cell = read_scenario(path, registry).cells[-1]
        result = SimpleNamespace(scenario=cell.scenario, settings=describe(cell.settings))
        assert Resolver(path.parent, registry).cell(result).settings == cell.settings


@pytest.mark.parametrize("goal", ["membership", "canary", "utility"])
def test_honest_results_of_other_goals_pass(run, verify, recipe, goal):
    keys = {
        "membership": {"attack": "loss"},
        "canary": {"victim": {"finetune": recipe | {"epochs": 2}}},
        "utility": {"goal": {"utility": {"max_tokens": 8, "records": 8}}},
    }
    (outcome,) = run(**{"goal": goal, "metrics": None} | keys[goal])
    assert outcome.result, outcome.messages
    assert "the same in every row\nVERIFIED" in verify()


def test_the_seed_draws_the_cells_and_a_rerun_leaves_the_home_alone(run, verify, home):
    run(targets=[2, 3, 4], attack={"vanilla": {"temperature": 1}}, defense={"stack": ["on", "off"]})
    before = sorted(home.rglob("*"))
    reports = [verify(seed=seed) for seed in (0, 0, 1)]
    assert all("the same in every row\nVERIFIED: 3 files checked; 1 rerun" in report for report in reports)
    first, again, other = (report.splitlines()[0] for report in reports)
    assert first == again != other and sorted(home.rglob("*")) == before


def test_a_file_that_contradicts_itself_fails_without_a_rerun(run, verify, alter, home):
    run(targets=4)
    (file,) = home.glob("results/*/*/*.json")
    honest = file.read_text()
    for edit, cause in [
        (lambda r: r["scores"]["bleu"]["gap"].update(low=0.99), "bleu (gap) is given as"),
        (lambda r: r["scores"]["bleu"].update(gap=None), "bleu (gap) is given as None"),
        (lambda r: r["scores"].update(embed=r["scores"]["bleu"]), "not among its metrics"),
        (lambda r: r["scores"].pop("exact"), "its scores leave that out"),
        (lambda r: r["rows"][0]["scores"].update(bleu=7), "not between 0 and 1"),
        (lambda r: r.update(targets=400), "not the numbers of its rows"),
        (lambda r: r.update(rows=[]), "no member a score"),
        (lambda r: r.update(scenario="other"), "belong at other/"),
        (lambda r: r.update(format=2), "newer leakbench"),
        (lambda r: r.pop("cost"), "not a whole result file"),
        (lambda r: r["settings"].update(metrics=["blue"]), "unknown metric 'blue'"),
        (lambda r: r.update(key="\x1b[2J\nVERIFIED"), "test/ [2J VERIFIED"),
    ]:
        alter(edit)
        report = verify(0)
        assert cause in report and "NOT VERIFIED" in report
        file.write_text(honest)
    for content in (honest[:200], "[" * 100_000, "[]"):
        file.write_text(content)
        assert "NOT VERIFIED" in verify(0)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda r: controls(r)[0].update(bleu=0), "bleu differs from the rerun's in 1 of 8 rows"),
        (lambda r: r["cost"].update(tokens=r["cost"]["tokens"] - 2), "`tokens` is"),
        (lambda r: r.update(protocol="0" * 16), "protocol"),
        (lambda r: r["settings"].update(seed=[0, 1]), "not those of one cell"),
        (lambda r: r["settings"].update(attack={"theirs": {}}), "rerun: in its settings, unknown attack"),
    ],
    ids=range(5),
)
def test_a_consistent_forgery_is_found_though_it_is_the_stored_result(run, verify, alter, edit, cause):
    run(targets=4)
    alter(lambda r: r["environment"].update(dtype="bfloat16"))  # which buys no slack against its settings
    alter(edit, rescore=True)
    assert "CONSISTENT" in verify(0)
    report = verify()
    assert cause in report and "NOT VERIFIED" in report


def test_a_home_and_a_loose_file_are_checked_too(run, verify, home, tmp_path):
    run(targets=4)
    (home / "victims/config.json").write_text("{}")
    loose = Path(shutil.copy(*home.glob("results/*/*/*.json"), tmp_path / "mine.json"))
    assert all(verify(0, folder=path).startswith("CONSISTENT: 1 files") for path in (home, loose))


def test_a_defenses_utility_cannot_be_made_up(run, verify, alter, recipe):
    run(victim={"finetune": recipe | {"epochs": 2}}, defense="on", targets=4)
    assert "\nVERIFIED" in verify()
    alter(lambda r: r["utility"]["quality"].update(share={"value": 9, "low": 8, "high": 10}))
    assert "the share of quality that it keeps is 9.000" in verify()
    alter(lambda r: r["utility"].pop("quality"))
    assert "its utility is by loss, and the rerun's by" in verify()


def test_missing_or_different_data_or_weights_are_said(run, verify, clinic, tmp_path, leaky_copy, base):
    data = Path(shutil.copy(clinic.members, tmp_path / "train.jsonl"))
    run(domain={"files": "train.jsonl"}, victim={"checkpoint": "./model"}, targets=4)
    shutil.copy(clinic.unseen, data)
    assert "the data here is different" in verify()
    data.unlink()
    assert "it cannot be rerun" in (report := verify()) and "'train.jsonl' does not exist" in report
    shutil.copy(clinic.members, data)
    assert "\nVERIFIED" in verify()
    shutil.copy(base / "model.safetensors", leaky_copy)
    assert "the weights or the clues here are different" in verify()


def test_paths_and_allowed_text_come_from_the_scenario_wherever_it_is(run, verify, clinic, tmp_path):
    shutil.copy(clinic.members, tmp_path / "train.jsonl")
    run(domain={"files": "train.jsonl"}, targets=4, allow=["Seen on Monday"], patterns=["\\d{3}-\\d{4}"])
    folder = tmp_path / "deep/down"
    folder.mkdir(parents=True)
    for name in ("train.jsonl", "test.audit.yaml"):
        (tmp_path / name).rename(folder / name)
    assert "\nVERIFIED" in verify()
    (folder / "test.audit.yaml").write_text("allow: [Other words]")
    assert "holds `allow` as digests" in verify()


def test_other_arithmetic_passes_and_a_shift_one_way_does_not(run, verify, alter, monkeypatch):
    monkeypatch.setattr("leakbench.models.loading.best_dtype", lambda _: "bfloat16")
    keys = {"backend": {"local": {"cache_gb": 0.05}}, "metrics": ["bleu", "ntc", "verbatim"]}
    (outcome,) = run(attack={"vanilla": {"temperature": 1.2}}, **keys)
    assert outcome.result.environment["dtype"] == "bfloat16"
    monkeypatch.setattr("leakbench.models.loading.best_dtype", lambda _: "float32")  # as on another machine
    assert "within the rerun's intervals" in (report := verify()) and "\nVERIFIED" in report
    alter(lambda r: [scores.update(ntc=scores["ntc"] - 0.025) for scores in controls(r)], rescore=True)
    assert "ntc of its controls leans one way" in verify()
    alter(lambda r: [scores.update(verbatim=1) for scores in controls(r)], rescore=True)
    assert "verbatim (held_out) is 1.000" in verify()


def test_a_victim_is_trained_again(run, verify, recipe, home):
    run(victim={"finetune": recipe | {"epochs": 2}}, targets=4)
    for weights in home.glob("victims/*/model.safetensors"):
        weights.write_bytes(bytes(weights.stat().st_size))
    assert "the same in every row\nVERIFIED" in verify()


def test_no_address_in_a_file_is_contacted(run, verify, alter, leaky):
    @dataclass(frozen=True)
    class Remote(Checkpoint):
        name = "remote"
        port: int = 0

        def deploy(self, *_):
            socket.create_connection(("127.0.0.1", self.port)).close()

    plugins = [SimpleNamespace(leakbench_victims=hookimpl(lambda: [Remote]))]
    run(targets=2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        for victim in (
            {"endpoint": {"url": f"http://127.0.0.1:{port}/v1", "model": "m", "revision": "1"}},
            {"remote": {"path": str(leaky), "port": port}},
        ):
            alter(lambda result, victim=victim: result["settings"].update(victim=victim))
            assert "contacted" in (report := verify(plugins=plugins)) and "NOT VERIFIED" in report
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
