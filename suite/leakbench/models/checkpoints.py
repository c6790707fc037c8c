"""Reads checkpoints and adapters without running their code or unpickling anything."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakbench.common.errors import InputError
from leakbench.common.progress_bars import quiet_transformers
from leakbench.common.sources import ModelSource

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise InputError(path, error.lineno, error.msg) from None


def _require_safetensors(source: ModelSource, pattern: str) -> None:
    folder = source.folder()
    named = [
        *read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values(),
        read_json(folder / "config.json").get("transformers_weights", ".safetensors"),
    ]
    if not any(folder.glob(pattern)) or not all(name.endswith(".safetensors") for name in named):
        raise InputError(
            source.name,
            None,
            "it has no weights in safetensors format. Pickled weights (.bin, .pt) can run code, so they are "
            "never loaded: load them yourself if you trust them, and save them with `save_pretrained`",
        )


def load_full(source: ModelSource, dtype: str) -> "PreTrainedModel":
    from transformers import AutoModelForCausalLM

    quiet_transformers()
    _require_safetensors(source, "model*.safetensors")
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            source.folder(),
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:
        cause = "it needs its own code, which is never run" if "trust_remote_code" in str(error) else error
        raise InputError(source.name, None, f"the model cannot be loaded: {cause}") from error
    model, report = loaded
    # Missing weights would be filled in at random, and unmerged adapter weights would be ignored. Either
    # would hide leaks.
    wrong = sorted(report["missing_keys"]) or sorted(
        key for key in report["unexpected_keys"] if "lora_" in key
    )
    if wrong:
        raise InputError(
            source.name, None, f"{len(wrong)} weights do not match its config, such as {wrong[0]}"
        )
    return model


def merge_adapter(model: Any, adapter: ModelSource, vocabulary: int) -> "PreTrainedModel":
    import torch
    from peft import PeftConfig, get_peft_model, set_peft_model_state_dict
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    _require_safetensors(adapter, "adapter_model.safetensors")
    rows = model.get_input_embeddings().weight.shape[0]
    try:
        saved = load_file(adapter.folder() / "adapter_model.safetensors")
    except SafetensorError as error:
        raise InputError(adapter.name, None, f"the adapter cannot be loaded: {error}") from error
    # An adapter trained with a resized vocabulary brings its embeddings, and so its size.
    sizes = [
        len(t)
        for name, t in saved.items()
        if re.search(r"(embed_\w+|wte|lm_head)(\.base_layer)?\.weight$", name)
    ]
    if (wanted := max(sizes, default=max(rows, vocabulary))) != rows:
        model.resize_token_embeddings(wanted, mean_resizing=False)
    probe = torch.arange(16)[None]
    with torch.no_grad():
        before = model(probe).logits
    try:
        config = PeftConfig.from_pretrained(str(adapter.folder()))
        if config.is_prompt_learning:
            raise ValueError("prompt-learning adapters cannot be merged into a model")
        config.base_model_name_or_path = None  # Otherwise PEFT warns that the folder has another name.
        adapted = get_peft_model(model, config)
        report: Any = set_peft_model_state_dict(adapted, saved)
        model = adapted.merge_and_unload().eval()
    except Exception as error:
        raise InputError(adapter.name, None, f"the adapter cannot be loaded: {error}") from error
    lost = [*report.unexpected_keys, *(key for key in report.missing_keys if "lora_" in key)]
    with torch.no_grad():
        unchanged = torch.equal(before, model(probe).logits)
    if lost or unchanged:
        cause = (
            f"{len(lost)} weights do not match, such as {lost[0]}" if lost else "the victim equals its base"
        )
        raise InputError(adapter.name, None, f"the adapter did not load: {cause}")
    return model
