"""The schema for editors accepts what the reader does, and marks typos."""

from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from leakbench import InputError
from leakbench.api.registry import Registry
from leakbench.scenario.cells import read_scenario
from leakbench.scenario.schema import scenario_schema

SCENARIOS = Path(__file__).parents[2] / "scenarios"
HEAD = "domain: math\nvictim: {finetune: {base: org/model, learning_rate: 5e-6}}\n"


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(scenario_schema(Registry()))


def read(text):
    return read_scenario(SCENARIOS / "s.audit.yaml", Registry(), content=text.encode()).cells


def test_it_is_a_schema(validator):
    Draft7Validator.check_schema(validator.schema)
    assert "domain" in validator.schema["required"]


@pytest.mark.parametrize(
    "path", sorted(SCENARIOS.glob("*/*.audit.yaml")), ids=lambda p: "/".join(p.parts[-2:])
)
def test_a_shipped_scenario_is_valid(validator, path):
    validator.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    "text",
    [
        "defense: [off, 'on', {stack: [[off, on], on]}]",
        "attack: [{dde: 0.5}, {beam: [2, 4]}, {vanilla: }, {dde: {tau: [0.6, 1]}}]",
        "budget: [null, 100]\ntargets: [8, all]",
        "metrics: bleu\nallow: [4821, Dear]",
        "expect: {metric: [bleu, token], above: 0, where: {type: I-R, learning_rate: 5e-6}}",
    ],
)
def test_each_form_that_the_reader_takes_is_valid(validator, text):
    assert read(HEAD + text) and validator.is_valid(yaml.safe_load(HEAD + text))


@pytest.mark.parametrize(
    "text",
    [
        "atack: dde",
        "attack: [vanilla, dee]",
        "attack: {dde: {tua: 0.5}}",
        "attack: {dde: {tau: 7}}",
        "attack: {dde: {tau: high}}",
        "attack: {dde: {}, vanilla: {}}",
        "attack: []",
        "defense: stack",
        "defense: {stack: [on, of]}",
        "type: i-r",
        "targets: 0",
        "tier: cup",
        "expect: []",
        "expect: [{metric: verbatum, below: 0.1}]",
        "expect: [{metric: verbatim, belw: 0.1}]",
        "expect: [{metric: verbatim}]",
        "expect: [{metric: bleu, above: 0, where: {typ: I-R}}]",
    ],
)
def test_a_typo_is_refused_by_both(validator, text):
    assert not validator.is_valid(yaml.safe_load(HEAD + text))
    with pytest.raises(InputError):
        read(HEAD + text)
