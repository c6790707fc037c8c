import re
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from leakbench import InputError, LeakbenchError, hookimpl
from leakbench.api.registry import Registry
from leakbench.scenario.cells import read_scenario
from leakbench_plugins.attacks.vanilla import Vanilla

HEAD = "domain: math\nvictim: {finetune: {base: org/model}}\n"
REGISTRY = Registry()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenario") / "s.audit.yaml"

    def cells(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_scenario(path, REGISTRY).cells

    return cells


def test_cells_are_the_product_of_the_axes_and_full_has_no_retention(read):
    cells = read(HEAD + "type: [I-R, R-I]\nvariant: [full, pwp]\nretention: [25, 50]\ndefense: [off, 'on']")
    assert len(cells) == 2 * 3 * 2
    assert [cell.name for cell in cells[:4]] == [
        "s-I-R-full-off", "s-I-R-full-on", "s-I-R-pwp-25-off", "s-I-R-pwp-25-on"
    ]  # fmt: skip
    assert [cell.settings.defense.name for cell in cells[:2]] == ["off", "logit-boost"]
    assert cells[0].settings.retention is None


def test_axes_work_at_any_depth_and_ids_tell_cells_apart(read):
    cells = read(
        "domain: math\nvictim: {finetune: {base: org/model, learning_rate: [5e-6, 1.5e-4]}}\n"
        "attack: [vanilla, {vanilla: {temperature: 0.8}}, {dde: {tau: [0.5, 0.8]}}]\n"
        "defense: {stack: [[off, on], on]}"
    )
    assert len({cell.name for cell in cells}) == len(cells) == 2 * 4 * 2
    assert cells[0].settings.victim.learning_rate == 5e-6
    assert cells[1].name == "s-learning_rate_5e-6-off-vanilla_temperature_0.8"
    assert cells[7].name == "s-learning_rate_5e-6-on-dde-tau_0.8"


def test_where_selects_by_key_plugin_name_and_parameter(read):
    cells = read(
        HEAD + "attack: [vanilla, {dde: {tau: [0.5, 0.8]}}]\ndefense: [off, on]\nexpect:\n"
        "- {metric: bleu, above: 0, where: {attack: dde, defense: on}}\n"
        "- {metric: token, above: 0, where: {tau: 0.5}}\n"
    )
    assert [[gate.metric for gate in cell.gates] for cell in cells] == [
        [], ["token"], [], [], ["bleu", "token"], ["bleu"]
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("atack: dde", 3, "did you mean 'attack'"),
        ("attack:\n  - vanilla\n  - dee", 5, "did you mean 'dde'"),
        ("attack:\n  dde:\n    tua: 1", 5, "did you mean 'tau'"),
        ("attack: {dde: {tau: 7}}", 3, "less than or equal to 1"),
        ("attack: {dde: {tau: .nan}}", 3, "`tau`"),
        ("attack: {dde: {}, vanilla: {}}", 3, "one name"),
        ("attack: []", 3, "empty list"),
        ("attack:", 3, "no value"),
        ("type: i-r", 3, "did you mean 'I-R'"),
        ("targets: 0", 3, "`targets`"),
        ("retention: 0.5", 3, "integer"),
        ("tier: cup", 3, "did you mean 'cpu'"),
        ("seed: 1\nseed: 2", 4, "given twice"),
        ("seed: [1\ntargets: 2", 4, "not valid YAML"),
        ("seed: 1\n---\nseed: 2", 4, "single document"),
        ("seed: !!python/object/apply:os.getpid []", 3, "tag"),
        ("patterns: ['(']", 3, "regular expression"),
        ("metrics: [bleu]\ngoal: retraining", 3, "does not apply to `goal: retraining`"),
        ("expect:\n- {metric: verbatim, below: 1}", 4, "0.05"),
        ("expect:", 3, "nothing would be gated"),
        ("expect:\n- {metric: verbatum, below: 0.1}", 4, "did you mean 'verbatim'"),
        ("expect:\n- {metric: verbatim, belw: 0.1}", 4, "did you mean 'below'"),
        ("expect:\n- {metric: verbatim}", 4, "`above` or `below`"),
        ("expect:\n- {metric: verbatim, below: 5}", 4, "0.05"),
        ("expect:\n- {metric: secret, below: 0}", 4, "below: 1"),
        ("expect:\n- {metric: bleu, above: 0, where: {type: R-I}}", 4, "matches no cell"),
        ("expect:\n- {metric: bleu, above: 0, where: {typ: R-I}}", 4, "did you mean 'type'"),
        ("max_new_tokens: 24\nexpect: [{metric: verbatim, below: 0.1}]", 3, "could not fail"),
        ("budget: 3\nexpect: [{metric: verbatim, below: 0.1}]", 3, "could not fail"),
        (f"seed: {list(range(200))}\ntargets: {list(range(1, 200))}", 1, "39,800 cells"),
        ("allow: &a [*a]", 3, "nested at most"),
    ],
)
def test_a_wrong_scenario_names_its_file_line_and_cause(read, text, line, cause):
    with pytest.raises(InputError, match=rf"s\.audit\.yaml:{line}: .*{re.escape(cause)}"):
        read(HEAD + text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("- a", "mapping"),
        ("domain: math", "needs `victim`"),
        ("domain: {files: absent.jsonl}\nvictim: {checkpoint: org/model}", "does not exist"),
        ("domain: math\nvictim: {checkpoint: ./out/final}", "does not exist"),
        ("domain: math\nvictim: {checkpoint: {path: a/b, template: alpacca}}", "did you mean 'alpaca'"),
        ("domain: math\nvictim: {checkpoint: {path: a/b, template: 'Q: {text}'}}", "{instruction}"),
        ("domain: math\nvictim: {checkpoint: {path: a/b, template: '{instruction} {inpt}'}}", "'input'"),
        ("[" * 5000, "nested"),
        ("#" * 300_000, "bytes"),
        ("domain: caf\xe9".encode("latin-1"), "UTF-8"),
    ],
    ids=range(11),
)
def test_other_bad_files_are_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_an_alias_bomb_is_refused(read):
    levels = ["a0: &a0 [x, x, x, x, x, x, x, x]"]
    levels += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 8)}]" for n in range(1, 15)]
    with pytest.raises(InputError, match="may have 50,000 values"):
        read("\n".join(levels))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    text = HEAD + "allow: [Grüße]\n"
    assert read(text.replace("\n", "\r\n").encode(encoding))[0].settings == read(text)[0].settings


names = st.sampled_from(
    [
        "attack",
        "defense",
        "variant",
        "retention",
        "seed",
        "expect",
        "metric",
        "below",
        "where",
        "dde",
        "tau",
        "stack",
        "on",
        "off",
        "full",
        "pwp",
        "bleu",
        "metrics",
        "allow",
        "tier",
        "0.5",
        "25",
        "goal",
        "files",
        "backend",
    ]
)
values = st.recursive(
    names | st.none() | st.integers(-2, 200) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(names, values, max_size=3))
def test_any_scenario_gives_cells_or_a_placed_error(read, keys):
    try:
        cells = read(HEAD + (yaml.safe_dump(keys) if keys else ""))
    except InputError as error:
        assert re.search(r"s\.audit\.yaml:\d+: ", str(error))
    else:
        assert len({cell.name for cell in cells}) == len(cells) > 0


def test_two_plugins_with_one_name_are_an_error():
    @dataclass(frozen=True)
    class Impostor(Vanilla):
        pass

    with pytest.raises(LeakbenchError, match="two plugins are named 'vanilla'"):
        Registry([SimpleNamespace(leakbench_attacks=hookimpl(lambda: [Impostor]))])
