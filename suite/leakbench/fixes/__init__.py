"""Fixes for the owner's own training code: transformers' `Trainer`, or one that extends it, as TRL's do."""

from leakbench.fixes.checkpoint_audit import AuditCheckpoints
from leakbench.fixes.cross_distillation import use_cross_distillation
from leakbench.fixes.goldfish import use_goldfish

__all__ = ["AuditCheckpoints", "use_cross_distillation", "use_goldfish"]
