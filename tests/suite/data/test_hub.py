import json

import pytest

from leakbench.common.errors import InputError
from leakbench.data import read_hub

CARD = """---
configs:
- config_name: chat
  data_files: [{split: train, path: chat.jsonl}]
- config_name: pairs
  data_files: [{split: test, path: pairs.jsonl}]
---
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder in the hub's layout."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder = tmp_path / "own"
    folder.mkdir()
    (folder / "README.md").write_text(CARD)
    (folder / "pairs.jsonl").write_text('{"ask": "q", "answer": 4, "user": "ana"}\n' * 2)
    chats = [
        [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}],
        [{"role": "user", "content": [{"type": "text", "text": "r"}]}, {"role": "assistant", "content": "b"}],
    ]
    (folder / "chat.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    return folder


def test_config_split_columns_and_group(hub):
    dataset = read_hub(str(hub), config="pairs", split="test", columns={"instruction": "ask"}, group="user")
    (record,) = dataset.records
    assert (record.text, record.group, record.line) == ("q\n4", "ana", 1)
    assert record.source == f"hf://{hub}:pairs@test"
    assert dataset.left_out == {"duplicate rows": 1}


def test_text_beside_typed_parts(hub):
    assert [record.text for record in read_hub(str(hub), config="chat").records] == ["q\na", "r\nb"]


@pytest.mark.parametrize(("config", "choice"), [("pairs", "test"), ("other", "chat")])
def test_a_wrong_split_or_config_names_the_choices(hub, config, choice):
    with pytest.raises(InputError, match=f"cannot be loaded.*'{choice}'"):
        read_hub(str(hub), config=config)


def test_a_broken_file_is_not_quoted(hub):
    (hub / "chat.jsonl").write_text('{"messages": PRIVATE\n')
    with pytest.raises(InputError) as error:
        read_hub(str(hub), config="chat")
    assert "PRIVATE" not in str(error.value)


def test_a_data_sets_own_code_is_not_run(hub):
    (hub / "own.py").write_text(f"open({str(hub / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="scripts are no longer supported"):
        read_hub(str(hub), config="chat")
    assert not (hub / "ran").exists()
