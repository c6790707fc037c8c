from dataclasses import dataclass
from statistics import fmean

from leakbench import Completion
from leakbench_plugins.metrics.teacher_forced import TeacherForced


@dataclass(frozen=True)
class Ntc(TeacherForced):
    """Next Token Correction: the share of the truth's tokens predicted from the true prefix."""

    name = "ntc"

    def of(self, truth: Completion) -> float:
        return fmean(top[0][0] == token for token, top in zip(truth.tokens, truth.top, strict=True))
