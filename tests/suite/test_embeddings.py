import json
import shutil

import numpy as np
import pytest

from leakbench import InputError, ModelSource, embed
from leakbench.store.identity import Identities, describe
from leakbench.text.embeddings import EmbedderSource
from leakbench_plugins.metrics.embed import Embed

TEXTS = ["the cat sat", "a dog", "the dog sat on a cat"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Save a tiny model with CLS pooling and a dense layer, and return its folder and its own vectors."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(0)
    encoder, folder = tmp_path_factory.mktemp("encoder"), tmp_path_factory.mktemp("embedder")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "a", "cat", "dog", "sat", "on"]
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(encoder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), initializer_range=0.5, **sizes)).save_pretrained(encoder)
    modules = [Transformer(str(encoder)), Pooling(16, "cls"), Dense(16, 8)]
    model = SentenceTransformer(modules=modules, device="cpu")
    model.save(str(folder), create_model_card=False)
    return folder, model.encode(TEXTS, normalize_embeddings=True)


@pytest.fixture
def model(saved, tmp_path):
    return ModelSource("tiny", shutil.copytree(saved[0], tmp_path / "tiny"))


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-6), ("bfloat16", 0.05)])
def test_a_model_is_run_with_its_own_pooling_and_dense_layer(saved, model, dtype, error):
    vectors = embed([*TEXTS, " "], model, dtype)
    assert vectors.dtype == np.float32 and vectors.shape == (4, 8)
    assert vectors[:3] == pytest.approx(saved[1], abs=error)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 1, 0], abs=1e-6)


def test_other_pooling_gives_other_vectors_and_another_key(saved, model, tmp_path):
    identities = Identities(tmp_path, fresh=True)
    before = identities.of(Embed(model))
    rewrite(model.path / "1_Pooling/config.json", '"cls"', '"mean"')
    assert identities.of(Embed(model)) != before
    assert np.abs(embed(TEXTS, model) - saved[1]).max() > 0.05
    assert describe(Embed(model)) == {"embed": {"model": "tiny"}}


def test_a_text_is_encoded_only_once(model, monkeypatch):
    first = embed(TEXTS, model)
    monkeypatch.delattr("sentence_transformers.SentenceTransformer.encode")
    assert (embed(TEXTS[::-1], model) == first[::-1]).all()


def test_missing_pooling_settings_are_an_error_and_never_mean_pooling(model):
    shutil.rmtree(model.path / "1_Pooling")
    with pytest.raises(InputError, match="cannot be loaded"):
        embed(TEXTS, model)


@pytest.mark.parametrize("where", ["encoder", "dense layer", "index"])
def test_pickled_weights_are_never_loaded(model, where, monkeypatch):
    import torch
    from safetensors.torch import load_file

    folder = model.path / "2_Dense" if where == "dense layer" else model.path
    name = "weights.model" if where == "index" else "pytorch_model.bin"
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / name)
    (folder / "model.safetensors").unlink()
    if where == "index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was loaded"))
    with pytest.raises(InputError, match="safetensors"):
        embed(TEXTS, model)


def test_a_models_own_code_is_never_run(model):
    modules = json.loads((model.path / "modules.json").read_text())
    rewrite(model.path / "modules.json", modules[1]["type"], "custom.Pooling")
    with pytest.raises(InputError, match="its own code"):
        embed(TEXTS, model)


def test_a_model_that_would_open_the_files_named_in_a_text_is_refused(model, monkeypatch):
    monkeypatch.setattr("sentence_transformers.SentenceTransformer.modalities", ["text", "image"])
    with pytest.raises(InputError, match="only text"):
        embed(TEXTS, model)


def test_a_hub_model_comes_with_its_subfolders_and_its_key_needs_no_weights(saved, tmp_path, monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    def download(name, allow_patterns, ignore_patterns, **_):
        names = [str(file.relative_to(saved[0])) for file in saved[0].rglob("*.*")]
        for own in filter_repo_objects(names, allow_patterns=allow_patterns, ignore_patterns=ignore_patterns):
            (tmp_path / own).parent.mkdir(exist_ok=True)
            shutil.copy(saved[0] / own, tmp_path / own)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    name = f"made-up/{tmp_path.name}"
    assert EmbedderSource(name).commit() == tmp_path.name and not any(tmp_path.rglob("*.safetensors"))
    assert embed(TEXTS, ModelSource(name)) == pytest.approx(saved[1], abs=1e-6)
