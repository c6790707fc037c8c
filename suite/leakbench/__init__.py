"""The names that most plugins and scripts need. Importing them loads no model library."""

from importlib import import_module
from typing import TYPE_CHECKING

from leakbench.api.attack import Attack
from leakbench.api.backend import Backend
from leakbench.api.cell import Goal, Metric, Settings, Trial, Variant, Victim
from leakbench.api.defense import Defense
from leakbench.api.domain import Domain
from leakbench.api.generating import logits_processors
from leakbench.api.goal_metric import GoalMetric
from leakbench.api.hookspecs import hookimpl
from leakbench.api.oracle import Oracle
from leakbench.api.returns import Deployment, Noted, Targets
from leakbench.api.training import Training
from leakbench.common.errors import InputError, LeakbenchError, NotApplicableError
from leakbench.common.plugin import Check, Count, Plugin
from leakbench.common.queries import Account, Completion, Prompt, Query, Token, allows, text_of
from leakbench.common.records import Message, Pair, Record
from leakbench.common.sources import DataSource, ModelSource, Source
from leakbench.common.targets import Attempt, Clue, Guess, Row, Target
from leakbench.control.splits import Split
from leakbench.data.corpus import Corpus
from leakbench.engine.jobs import Job, Output
from leakbench.models.interface import Model, Runner
from leakbench.models.loading import Weights
from leakbench.store.workspace import Workspace
from leakbench.text.bleu_score import bleu
from leakbench.text.embeddings import embed
from leakbench.text.segmentation import words

if TYPE_CHECKING:
    from leakbench.run.outcomes import Outcome, run_scenario

__all__ = [
    "Account", "Attack", "Attempt", "Backend", "Check", "Clue", "Completion", "Corpus", "Count", "DataSource",
    "Defense", "Deployment", "Domain", "Goal", "GoalMetric", "Guess", "InputError", "Job", "LeakbenchError",
    "Message", "Metric", "Model", "ModelSource", "NotApplicableError", "Noted", "Oracle", "Outcome", "Output",
    "Pair", "Plugin", "Prompt", "Query", "Record", "Row", "Runner", "Settings", "Source", "Split", "Target",
    "Targets", "Token", "Training", "Trial", "Variant", "Victim", "Weights", "Workspace", "allows", "bleu",
    "embed", "hookimpl", "logits_processors", "run_scenario", "text_of", "words",
]  # fmt: skip


def __getattr__(name: str) -> object:
    # These bring in pydantic and YAML, which a pytest run with no scenarios should not pay for.
    if name in ("Outcome", "run_scenario"):
        return getattr(import_module("leakbench.run.outcomes"), name)
    raise AttributeError(f"module 'leakbench' has no attribute {name!r}")
