"""Sentence embeddings."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from leakbench.common.progress_bars import quiet_transformers
from leakbench.common.sources import ModelSource
from leakbench.text.segmentation import normalise

if TYPE_CHECKING:
    from numpy.typing import NDArray

EMBEDDER = ModelSource("sentence-transformers/all-MiniLM-L6-v2")
BATCH = 16
WORD_PIECES = 256  # as in Sentence-BERT
REMEMBERED = 1 << 14  # cells share their truths


@lru_cache(2)
def _embedder(model: ModelSource, dtype: str) -> tuple[Any, Any, LRUCache[str, Any]]:
    from transformers import AutoModel, AutoTokenizer

    quiet_transformers()
    encoder = AutoModel.from_pretrained(
        model.folder(), dtype=dtype, use_safetensors=True, trust_remote_code=False
    )
    return (
        AutoTokenizer.from_pretrained(model.folder(), trust_remote_code=False),
        encoder.eval(),
        LRUCache(REMEMBERED),
    )


def embed(texts: Sequence[str], model: ModelSource = EMBEDDER, dtype: str = "float32") -> "NDArray[Any]":
    """Mean-pooled unit vectors, computed on the CPU. An empty text gives zeros."""
    import torch

    tokenizer, encoder, remembered = _embedder(model, dtype)
    cleaned = [normalise(text) for text in texts]
    vectors = {text: remembered[text] for text in cleaned if text in remembered}
    vectors[""] = torch.zeros(encoder.config.hidden_size)
    new = sorted(set(cleaned) - vectors.keys(), key=lambda text: (len(text), text))
    with torch.inference_mode():
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            inputs = tokenizer(
                batch, padding=True, truncation=True, max_length=WORD_PIECES, return_tensors="pt"
            )
            summed = (encoder(**inputs).last_hidden_state.float() * inputs.attention_mask[..., None]).sum(1)
            vectors.update(zip(batch, torch.nn.functional.normalize(summed), strict=True))
    remembered.update(vectors)
    return torch.stack([vectors[text] for text in cleaned]).numpy()
