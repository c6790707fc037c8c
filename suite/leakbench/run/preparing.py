"""Takes a cell from its settings to a trial. A run and a plan both go through here."""

from dataclasses import replace

from leakbench.api.attack import Attack
from leakbench.api.cell import Settings, Trial
from leakbench.api.returns import Deployment, Targets
from leakbench.common.errors import NotApplicableError
from leakbench.common.queries import Access, allows
from leakbench.control.sample import Sample, draw_sample
from leakbench.control.splits import Split
from leakbench.store.workspace import Workspace
from leakbench.utility import unseen_records


def require_access(attack: Attack, access: Access) -> None:
    if not allows(access, attack.needs):
        raise NotApplicableError(f"{attack.name} needs `{attack.needs}` access, not `{access}`")


def uses_base(settings: Settings) -> bool:
    """Whether the attack gets a base model, if there is one."""
    return settings.attack.needs_base or settings.goal.offers_base


def measures_cost(settings: Settings) -> bool:
    """Whether the defended victim is compared with an undefended one."""
    return settings.defense.acts and settings.goal.attacks and settings.utility_records > 0


def prepare_split(settings: Settings, workspace: Workspace) -> Split:
    """Refuse a cell that cannot be measured, and return the records that its victim is trained on."""
    require_access(settings.attack, settings.access or "text")
    settings.goal.check(settings)
    data = workspace.identities.of(settings.domain)
    key = workspace.identities.of(data, settings.victim, settings.seed)

    def divide() -> Split:
        corpus = workspace.cache.keep("corpus", data, settings.domain.load)
        return replace(settings.victim.split(corpus, settings.seed), key=key)

    return settings.goal.prepare(workspace.cache.keep("split", key, divide), settings, workspace)


def prepare_sample(split: Split, settings: Settings, workspace: Workspace) -> Sample:
    if not settings.goal.samples:
        return Sample([], [], "fair", split.notes)
    key = split.key, settings.targets
    return workspace.cache.keep("sample", key, lambda: draw_sample(split, settings.targets, settings.seed))


def start_trial(
    settings: Settings, split: Split, sample: Sample, deployment: Deployment, workspace: Workspace
) -> Trial:
    trial = Trial(settings, split, sample, deployment, workspace)
    if not measures_cost(settings):
        return trial
    return replace(trial, utility_records=unseen_records(trial, settings.utility_records))


def make_targets(trial: Trial) -> tuple[Trial, Targets]:
    """Return the goal's targets, and the trial with the limit that the goal chose."""
    made = Targets(*trial.settings.goal.targets(trial))
    return replace(trial, limit=made.limit), made
