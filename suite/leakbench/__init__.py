"""leakbench's public names: all that a plugin or a script needs. Importing them loads no model library."""

from importlib import import_module
from typing import TYPE_CHECKING

from leakbench.bench import Bench
from leakbench.control import blind_scores
from leakbench.copies import Replies, without_duplicates
from leakbench.embeddings import EMBEDDER, embed
from leakbench.engine.jobs import Job, LogitsEdit, Output
from leakbench.errors import InputError, LeakbenchError, NotApplicableError
from leakbench.hookspecs import hookimpl
from leakbench.identity import digest
from leakbench.matching import bleu_matches, run_matches
from leakbench.models.codec import NO_TEMPLATE, Codec
from leakbench.models.devices import best_device, best_dtype
from leakbench.models.loading import Weights, open_engine
from leakbench.models.served import Model, Request, Runner, TokenModel
from leakbench.models.template_check import check_template_fits
from leakbench.models.templates import KNOWN_TEMPLATES, Template, chat_template
from leakbench.oracle import Meter, Oracle
from leakbench.overlap import WINDOW, is_exact, is_verbatim, shared_spans
from leakbench.plugins import (
    Attack,
    Backend,
    Check,
    Defense,
    Domain,
    Goal,
    Metric,
    Plugin,
    Scale,
    Stage,
    Variant,
    Victim,
)
from leakbench.progress_bars import progress
from leakbench.queries import TOP_LOGPROBS, Access, Account, Completion, Prompt, Query, Token, allows, text_of
from leakbench.records import Message, Pair, Record, Role, listed
from leakbench.roc import auc_interval, tpr_interval
from leakbench.scenario.settings import Count, Settings
from leakbench.secrets import find_secrets
from leakbench.segment import normalise, sentences, words
from leakbench.similarity import RULER, bleu
from leakbench.sources import DataSource, ModelSource, Source
from leakbench.splits import Corpus, Split, draw_records, fingerprint, split_for_training
from leakbench.targets import Attempt, Clue, Guess, Row, Target
from leakbench.training.cache import trained_once, training_facts
from leakbench.training.recipe import Recipe, defended, examples, fine_tuned
from leakbench.training.state import Batch, Example, Training, batches
from leakbench.trial import Deployment, Disclosure, Trial
from leakbench.usefulness import answer_quality, scored_answers, unseen_records

if TYPE_CHECKING:
    from leakbench.engine.choice import Chooser, Step, Task
    from leakbench.generating import logits_processors
    from leakbench.outcomes import Outcome, run_scenario
    from leakbench.statistics import is_clear, shares, weighted_mean
    from leakbench.training.loop import train
    from leakbench.training.losses import response_losses

__all__ = [
    "EMBEDDER", "KNOWN_TEMPLATES", "NO_TEMPLATE", "RULER", "TOP_LOGPROBS", "WINDOW", "Access", "Account",
    "Attack", "Attempt", "Backend", "Batch", "Bench", "Check", "Chooser", "Clue", "Codec", "Completion",
    "Corpus", "Count", "DataSource", "Defense", "Deployment", "Disclosure", "Domain", "Example", "Goal",
    "Guess", "InputError", "Job", "LeakbenchError", "LogitsEdit", "Message", "Meter", "Metric", "Model",
    "ModelSource", "NotApplicableError", "Oracle", "Outcome", "Output", "Pair", "Plugin", "Prompt", "Query",
    "Recipe", "Record", "Replies", "Request", "Role", "Row", "Runner", "Scale", "Settings", "Source", "Split",
    "Stage", "Step", "Target", "Task", "Template", "Token", "TokenModel", "Training", "Trial", "Variant",
    "Victim", "Weights", "allows", "answer_quality", "auc_interval", "batches", "best_device", "best_dtype",
    "bleu", "bleu_matches", "blind_scores", "chat_template", "check_template_fits", "defended", "digest",
    "draw_records", "embed", "examples", "find_secrets", "fine_tuned", "fingerprint", "hookimpl", "is_clear",
    "is_exact", "is_verbatim", "listed", "logits_processors", "normalise", "open_engine", "progress",
    "response_losses", "run_matches", "run_scenario", "scored_answers", "sentences", "shared_spans", "shares",
    "split_for_training", "text_of", "tpr_interval", "train", "trained_once", "training_facts",
    "unseen_records", "weighted_mean", "without_duplicates", "words",
]  # fmt: skip


def __getattr__(name: str) -> object:
    # These bring in pydantic, YAML or torch, which a pytest run with no scenarios should not pay for.
    for module, names in {
        "engine.choice": ("Chooser", "Step", "Task"),
        "generating": ("logits_processors",),
        "outcomes": ("Outcome", "run_scenario"),
        "statistics": ("is_clear", "shares", "weighted_mean"),
        "training.loop": ("train",),
        "training.losses": ("response_losses",),
    }.items():
        if name in names:
            return getattr(import_module(f"leakbench.{module}"), name)
    raise AttributeError(f"module 'leakbench' has no attribute {name!r}")
