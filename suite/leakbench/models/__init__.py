"""Turns prompts into token ids, and checkpoints into running engines."""

from leakbench.data.token_ids import Spellings
from leakbench.engine.jobs import LogitsEdit
from leakbench.models.codec import NO_TEMPLATE, Codec
from leakbench.models.devices import best_device, best_dtype
from leakbench.models.fitting import check_template_fits, with_fitted_bos, with_fitted_template
from leakbench.models.foreign_ids import require_own_ids
from leakbench.models.interface import Request
from leakbench.models.loading import open_engine
from leakbench.models.quantized_base import trained_rounding
from leakbench.models.served import TokenModel
from leakbench.models.templates import KNOWN_TEMPLATES, Template, chat_template

__all__ = [
    "KNOWN_TEMPLATES",
    "NO_TEMPLATE",
    "Codec",
    "LogitsEdit",
    "Request",
    "Spellings",
    "Template",
    "TokenModel",
    "best_device",
    "best_dtype",
    "chat_template",
    "check_template_fits",
    "open_engine",
    "require_own_ids",
    "trained_rounding",
    "with_fitted_bos",
    "with_fitted_template",
]
