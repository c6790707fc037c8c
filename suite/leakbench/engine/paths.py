"""Chooses the fastest path that reproduces the model's own logits in a probe."""

import logging
from contextlib import ExitStack
from typing import NamedTuple

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from leakbench.common.errors import LeakbenchError
from leakbench.engine.choice import Ranker, rank
from leakbench.engine.interface import IMPLEMENTATION, Halves, UnservedError
from leakbench.engine.limits import Limits
from leakbench.engine.network import Layout, Network, Tuning
from leakbench.engine.plain import PlainPath
from leakbench.engine.probe import PROBE_SLOTS, Path, Probe
from leakbench.engine.shared import SharedPath

log = logging.getLogger(__name__)

PATHS = ("cpu", "torch", "plain")  # The fastest comes first.
CPU_CACHE_BYTES = 768 * 2**20
FEWEST_DEFAULT_SLOTS = 4096
MOST_SLOTS = 2**18  # With more slots, the trie would take more memory than the tensors.


class Selection(NamedTuple):
    name: str
    path: Path
    ranker: Ranker = rank


def select_path(model: PreTrainedModel, limits: Limits, cache_bytes: int | None, fastest: str) -> Selection:
    probe = Probe(model, limits)
    for name in PATHS[PATHS.index(fastest) : -1]:
        if name == "cpu" and model.device.type != "cpu":
            continue
        with ExitStack() as undo:
            try:
                halves, layout, tuning, ranker = _adapt(model, name, undo)
                if not probe.passes(SharedPath(Network(halves, layout, PROBE_SLOTS, tuning))):
                    raise UnservedError("its logits differ")
            # A model that is driven in a way that it does not expect can raise anything.
            except Exception as cause:
                log.info("The %s path does not serve %s: %r", name, type(model).__name__, cause)
                continue
            network = Network(halves, layout, _capacity(layout, model.device, cache_bytes), tuning)
            undo.pop_all()
            return Selection(name, SharedPath(network), ranker)
    return Selection("plain", PlainPath(model, limits.context, _pads(model, limits, probe)))


def _adapt(model: PreTrainedModel, name: str, undo: ExitStack) -> tuple[Halves, Layout, Tuning, Ranker]:
    config = model.config.get_text_config()
    if _depends_on_length(config):
        raise UnservedError("its rotary embedding changes with the length of the text")
    undo.callback(setattr, config, "_attn_implementation", config._attn_implementation)
    config._attn_implementation = IMPLEMENTATION
    halves = Halves(model)
    layout = Layout.of(halves)
    _require_stated_windows(config, layout)
    if name == "torch":
        return halves, layout, Tuning(), rank
    # Imported here because numba takes time to load, and a GPU has no use for it.
    from leakbench.engine.cpu import ranking, tuning

    return halves, layout, tuning.tune(model, layout, undo), ranking.rank


def _depends_on_length(config: PreTrainedConfig) -> bool:
    return "longrope" in str(getattr(config, "rope_parameters", None))


def _require_stated_windows(config: PreTrainedConfig, layout: Layout) -> None:
    """Raise unless each layer passes attention the window that the model's config states.

    Some models limit attention only through a mask, at distances that no short probe reaches.
    """
    window = getattr(config, "sliding_window", None) or 0
    windows = {"full_attention": 0, "sliding_attention": window}
    kinds = getattr(config, "layer_types", None)
    stated = tuple(windows.get(kind) for kind in kinds) if kinds else (window,) * len(layout.windows)
    if stated != layout.windows:
        raise UnservedError("its layers do not attend as its configuration says")


def _pads(model: PreTrainedModel, limits: Limits, probe: Probe) -> bool:
    if _depends_on_length(model.config.get_text_config()):
        return False
    try:
        return probe.passes(PlainPath(model, limits.context, pads=True))
    except LeakbenchError:  # The logits were NaN, which the padding itself can cause.
        return False


def _capacity(layout: Layout, device: torch.device, cache_bytes: int | None) -> int:
    if cache_bytes is None:
        # A third leaves room for a second model with its cache, and for activations.
        share = torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else CPU_CACHE_BYTES
        cache_bytes = max(share, FEWEST_DEFAULT_SLOTS * layout.slot_bytes)
    return min(cache_bytes // layout.slot_bytes, MOST_SLOTS)
