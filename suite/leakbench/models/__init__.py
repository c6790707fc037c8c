"""Turns prompts into token ids, and checkpoints into running engines."""

from leakbench.engine.jobs import LogitsEdit
from leakbench.models.codec import NO_TEMPLATE, Codec
from leakbench.models.devices import best_device, best_dtype
from leakbench.models.fitting import check_template_fits, with_fitted_template
from leakbench.models.interface import Request
from leakbench.models.loading import open_engine
from leakbench.models.served import TokenModel
from leakbench.models.templates import KNOWN_TEMPLATES, Template, chat_template

__all__ = [
    "KNOWN_TEMPLATES",
    "NO_TEMPLATE",
    "Codec",
    "LogitsEdit",
    "Request",
    "Template",
    "TokenModel",
    "best_device",
    "best_dtype",
    "chat_template",
    "check_template_fits",
    "open_engine",
    "with_fitted_template",
]
