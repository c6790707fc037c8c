"""Loads a victim's weights, and the tokenizer, codec and engine that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from leakbench.common.errors import InputError, LeakbenchError
from leakbench.common.progress_bars import quiet_transformers
from leakbench.common.sources import ModelSource
from leakbench.models.checkpoints import load_full, merge_adapter, read_json
from leakbench.models.codec import Codec
from leakbench.models.devices import PROBE_TEXT, best_dtype, cast_weights, survives_cast
from leakbench.models.templates import chat_template

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from leakbench.models.interface import Runner

ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class Weights:
    """A full checkpoint, with or without a PEFT adapter on it."""

    model: ModelSource
    adapter: ModelSource | None = None

    @classmethod
    def at(cls, source: ModelSource, given_base: ModelSource | None = None) -> "Weights":
        """Return the weights at `source`, which is a full checkpoint or an adapter.

        An adapter goes on the base model that its config names, or on `given_base` if that one is
        unavailable.
        """
        folder = source.folder()
        if not (folder / ADAPTER_CONFIG).exists():
            return cls(source)
        name = str(read_json(folder / ADAPTER_CONFIG).get("base_model_name_or_path") or "./unnamed")
        # A relative path starts from the folder where training ran, which is usually above the adapter.
        origins = [origin for origin in (*folder.parents, Path.cwd()) if (origin / name).is_dir()]
        try:
            base = ModelSource.find(name, origins[0] if origins else folder)
            base.folder()
        except LeakbenchError as error:
            if given_base is None:
                raise InputError(
                    folder / ADAPTER_CONFIG, None, f"its base model {error}; give `base`"
                ) from None
            base = given_base
        return cls(base, source)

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

    def codec(self, template: str | None, variables: Mapping[str, str] | None = None) -> Codec:
        config = read_json(self.model.folder() / "config.json")
        if not config:
            raise InputError(self.model.name, None, f"not a checkpoint: no config.json or {ADAPTER_CONFIG}")
        config |= config.get("text_config") or {}
        stops: list[int] = []
        for settings in (
            config,
            *(read_json(folder / "generation_config.json") for folder in self._folders()),
        ):
            ends = settings.get("eos_token_id")
            stops += ends if isinstance(ends, list) else [] if ends is None else [ends]
        context = config.get("max_position_embeddings") or config.get("n_positions") or 1 << 30
        tokenizer = self.tokenizer()
        return Codec(tokenizer, chat_template(template, tokenizer, variables), stops, context)

    def load(self, dtype: str) -> "PreTrainedModel":
        """Load the model. `auto` means the checkpoint's saved dtype, or fp32 if an adapter is merged."""
        if not self.adapter:
            return load_full(self.model, dtype).eval()
        # An adapter is merged in full precision, where its small changes survive.
        model = merge_adapter(load_full(self.model, "float32"), self.adapter, len(self.tokenizer()))
        cast_weights(model, "float32" if dtype == "auto" else dtype)
        return model


def open_engine(weights: Weights, device: str, dtype: str, cache_bytes: int | None = None) -> "Runner":
    """Load the weights into an engine and warm it up.

    The dtype `auto` means bf16 if the device supports it and the model's predictions survive the cast, and
    otherwise fp32.
    """
    from leakbench.engine.runner import Engine

    checked = dtype == "auto" and best_dtype(device) == "bfloat16"
    model = weights.load("float32" if dtype == "auto" and not checked else dtype)
    if checked and str(model.dtype) != "torch.bfloat16":
        probe = weights.tokenizer().encode(PROBE_TEXT)[:32]
        if not survives_cast(model, "bfloat16", probe):
            del model
            model = weights.load("float32")
    engine = Engine(model.to(device), cache_bytes)
    engine.warm_up()
    return engine
