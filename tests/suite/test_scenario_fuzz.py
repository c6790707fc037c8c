"""Whatever a scenario holds, reading it gives cells or an error with a place, and never runs away."""

import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from leakbench import InputError
from leakbench.api.registry import Registry
from leakbench.scenario import axes
from leakbench.scenario.cells import read_scenario
from leakbench.store.identity import describe

REGISTRY = Registry()
FOLDER = Path(__file__).parents[2] / "scenarios/quick"
HEAD = "domain: math\nvictim: {finetune: {base: org/model}}\n"
FULL = """
domain: {files: {members: made-up-clinic.jsonl, columns: {instruction: a}}}
victim: {checkpoint: {path: org/model, template: alpaca}}
variant: [full, pwp]
retention: [25, 50]
attack: [vanilla, {dde: {tau: [0.5, 0.8], complete: true}}]
defense: {stack: [on, off]}
metrics: [bleu, {verbatim: {window: 20}}]
allow: [Dear]
patterns: ['ID-\\d+']
targets: 8
tier: quick
expect:
  - {metric: bleu, above: 0.1, where: {attack: dde, tau: 0.5}}
  - {metric: verbatim, below: 0.1, of: members, where: {defense: stack}}
"""
AWKWARD = ["", " ", "~nobody-here/x", "日" * 200, "a{99999999999999999999}", "(" * 2000, "\ud800", "\0"]
AWKWARD += ["1e999", "nan", "9" * 5000, "x" * 20_000, "<<", "=", "all", "true", "a\nb"]
PIECES = [*"[]{}:,-?|>#&*!%'\"\\\n\t ", "&a ", "*a", "<<: ", "!!set ", "!!null ", "---\n", "\x85", "\ufeff"]
PIECES += ['"\\UFFFFFFFF"', '"\\U00110000"', '"\\udc00"']

words = st.sampled_from(sorted(set(re.findall(r"[\w.]+", FULL))))
scalars = st.sampled_from(AWKWARD) | words | st.none() | st.booleans() | st.integers(-1, 101) | st.floats()
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=5,
)


def read(text):
    return read_scenario(FOLDER / "s.audit.yaml", REGISTRY, content=text.encode()).cells


def holds_up(text):
    try:
        cells = read(text)
    except InputError as error:
        assert re.search(r"s\.audit\.yaml:\d+: ", str(error)) and len(str(error).encode()) < 2000
    else:
        assert len({cell.name for cell in cells}) == len(cells) > 0
        json.dumps([describe(cell.settings) for cell in cells], allow_nan=False)


def places(value):
    """Each container in a scenario with each of its keys or indices."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *places(value[key]))]


@settings(max_examples=300)
@given(st.data(), values)
def test_any_value_in_any_place(data, value):
    scenario = yaml.safe_load(FULL)
    holder, key = data.draw(st.sampled_from(places(scenario)))
    holder[key] = data.draw(st.sampled_from([value, [holder[key], value], [[holder[key]]]]))
    holds_up(json.dumps(scenario))


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_awkward_text_as_a_path_a_pattern_a_name_a_number_and_a_key(text):
    for old in ("made-up-clinic.jsonl", "org/model", "'ID-\\d+'", "vanilla", "alpaca", "0.8", "targets"):
        holds_up(FULL.replace(old, json.dumps(text)))
    holds_up(f"? {json.dumps(text)}\n: 1\n" * 2)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, len(FULL)), st.integers(0, 9), st.sampled_from(PIECES)), max_size=3))
@example([(0, 0, f"%YAML 1.{'1' * 5000}\n---")])
@example([(FULL.index("Dear"), 4, '"\\UFFFFFFFF"')])
def test_any_damage_to_the_text(edits):
    text = FULL
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    holds_up(text)


@given(st.lists(st.sampled_from(["a", "a!", "a?", "a-2", "a-2!", "a-3"]), min_size=1, unique=True))
def test_values_that_are_spelt_alike_get_cells_of_different_names(masks):
    cells = read(HEAD + f"attack: {{dde: {{mask: {json.dumps(masks)}}}}}")
    assert len({cell.name for cell in cells}) == len(masks)


@given(*[st.lists(st.integers(1, 6), min_size=1, max_size=4)] * 3)
def test_there_is_one_cell_for_each_combination(seeds, targets, widths):
    cells = read(HEAD + f"seed: {seeds}\ntargets: {targets}\nattack: {{beam: {{width: {widths}}}}}")
    found = [(cell.settings.seed, cell.settings.targets, cell.settings.attack.width) for cell in cells]
    assert sorted(found) == sorted({(s, t, w) for s in seeds for t in targets for w in widths})


HUNDRED = list(range(1, 101))
WIDE = f"{{verbatim: {{window: {HUNDRED}}}}}"
GRID = f"seed: {HUNDRED}\ntargets: {HUNDRED}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"metrics: [&m {WIDE}{', *m' * 300}]", "1,000,000 cells or more"),
        (f"allow: [{'[a, b], ' * 13}{'c, ' * 3000}]", "characters of settings"),
        (f"{GRID}allow: [{'a' * 100_000}]", "characters of settings"),
        (f"allow: [&a {'a' * 100_000}{', *a' * 100}]", "aliases"),
        (
            f"expect: [&g {{metric: bleu, above: {[n / 200 for n in HUNDRED]}}}{', *g' * 300}]",
            "gates",
        ),
    ],
    ids=range(5),
)
def test_a_scenario_past_a_limit_is_refused_before_it_is_expanded(text, cause, monkeypatch):
    made, choice = [], axes.Choice
    monkeypatch.setattr(axes, "Choice", lambda *parts: made.append(None) or choice(*parts))
    with pytest.raises(InputError, match=cause):
        read(HEAD + text)
    assert len(made) < 20_000
