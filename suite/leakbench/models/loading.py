"""Reads checkpoints and adapters without running their code or unpickling anything."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakbench.errors import InputError, LeakbenchError
from leakbench.models.codec import Codec
from leakbench.models.devices import PROBE_TEXT, best_dtype, cast_weights, survives_cast
from leakbench.models.templates import chat_template
from leakbench.sources import ModelSource

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from leakbench.models.served import Runner

ADAPTER_CONFIG = "adapter_config.json"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise InputError(path, error.lineno, error.msg) from None


def quiet_transformers() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()


@dataclass(frozen=True)
class Weights:
    """A full checkpoint, with or without a PEFT adapter on it."""

    model: ModelSource
    adapter: ModelSource | None = None

    @classmethod
    def at(cls, source: ModelSource, given_base: ModelSource | None = None) -> "Weights":
        """An adapter goes on `given_base`, or else on the base that its config names."""
        folder = source.folder()
        if not (folder / ADAPTER_CONFIG).exists():
            return cls(source)
        if given_base:
            return cls(given_base, source)
        base = _read_json(folder / ADAPTER_CONFIG).get("base_model_name_or_path")
        if not base:
            raise InputError(folder / ADAPTER_CONFIG, None, "it names no `base_model_name_or_path`")
        # A relative name starts where training ran, which is most often above the adapter.
        origins = [origin for origin in (*folder.parents, Path.cwd()) if (origin / base).is_dir()]
        try:
            return cls(ModelSource.find(base, origins[0] if origins else folder), source)
        except LeakbenchError as error:
            raise InputError(folder / ADAPTER_CONFIG, None, f"its base model {error}; give `base`") from None

    def _folders(self) -> list[Path]:
        return [source.folder() for source in (self.adapter, self.model) if source]

    def tokenizer(self) -> "PreTrainedTokenizerBase":
        from transformers import AutoTokenizer

        quiet_transformers()
        for folder in self._folders():
            if any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model", "vocab.json")):
                try:
                    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
                except Exception as error:
                    raise InputError(folder, None, f"its tokenizer cannot be loaded: {error}") from error
        raise InputError(self.model.name, None, "no tokenizer here; save it with `tokenizer.save_pretrained`")

    def codec(self, template: str | None) -> Codec:
        config = _read_json(self.model.folder() / "config.json")
        if not config:
            raise InputError(self.model.name, None, f"not a checkpoint: no config.json or {ADAPTER_CONFIG}")
        config |= config.get("text_config") or {}
        stops: list[int] = []
        for settings in (
            config,
            *(_read_json(folder / "generation_config.json") for folder in self._folders()),
        ):
            ends = settings.get("eos_token_id")
            stops += ends if isinstance(ends, list) else [] if ends is None else [ends]
        context = config.get("max_position_embeddings") or config.get("n_positions") or 1 << 30
        tokenizer = self.tokenizer()
        return Codec(tokenizer, chat_template(template, tokenizer), stops, context)

    def load(self, dtype: str) -> "PreTrainedModel":
        """`auto` is the dtype that it was saved in."""
        if not self.adapter:
            return _load_full(self.model, dtype).eval()
        # An adapter is merged in full precision, where its small changes survive.
        model = _merge(_load_full(self.model, "float32"), self.adapter, len(self.tokenizer()))
        cast_weights(model, "float32" if dtype == "auto" else dtype)
        return model


def _require_safetensors(source: ModelSource, pattern: str) -> None:
    folder = source.folder()
    named = [
        *_read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values(),
        _read_json(folder / "config.json").get("transformers_weights", ".safetensors"),
    ]
    if not any(folder.glob(pattern)) or not all(name.endswith(".safetensors") for name in named):
        raise InputError(
            source.name,
            None,
            "it has no weights in safetensors format. Pickled weights (.bin, .pt) can run code, so they are "
            "never loaded: load them yourself if you trust them, and save them with `save_pretrained`",
        )


def _load_full(source: ModelSource, dtype: str) -> "PreTrainedModel":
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
    # Missing weights would be filled in at random, and unmerged adapter weights ignored: neither leaks.
    wrong = sorted(report["missing_keys"]) or sorted(
        key for key in report["unexpected_keys"] if "lora_" in key
    )
    if wrong:
        raise InputError(
            source.name, None, f"{len(wrong)} weights do not match its config, such as {wrong[0]}"
        )
    return model


def _merge(model: Any, adapter: ModelSource, vocabulary: int) -> "PreTrainedModel":
    import torch
    from peft import PeftConfig, get_peft_model, set_peft_model_state_dict
    from safetensors.torch import load_file

    _require_safetensors(adapter, "adapter_model.safetensors")
    if vocabulary > model.get_input_embeddings().weight.shape[0]:
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    probe = torch.arange(16)[None]
    with torch.no_grad():
        before = model(probe).logits
    try:
        config = PeftConfig.from_pretrained(str(adapter.folder()))
        if config.is_prompt_learning:
            raise ValueError("prompt-learning adapters cannot be merged into a model")
        adapted = get_peft_model(model, config)
        report: Any = set_peft_model_state_dict(
            adapted, load_file(adapter.folder() / "adapter_model.safetensors")
        )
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


def open_engine(weights: Weights, device: str, dtype: str, cache_bytes: int | None = None) -> "Runner":
    """`auto` is bf16 where the device has it and the model's predictions survive it, and otherwise fp32."""
    from leakbench.engine.runner import Engine

    checked = dtype == "auto" and best_dtype(device) == "bfloat16"
    model = weights.load("float32" if dtype == "auto" and not checked else dtype).to(device)
    if checked and str(model.dtype) != "torch.bfloat16":
        probe = weights.tokenizer().encode(PROBE_TEXT)[:32]
        if not survives_cast(model, "bfloat16", probe):
            del model
            model = weights.load("float32").to(device)
    engine = Engine(model, cache_bytes)
    engine.warm_up()
    return engine
