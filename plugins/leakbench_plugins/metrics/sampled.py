import math
from dataclasses import dataclass

from leakbench import Completion, Count
from leakbench_plugins.metrics.teacher_forced import TeacherForced


@dataclass(frozen=True)
class Sampled(TeacherForced):
    """The probability that one of `tries` answers, sampled at temperature 1, starts with the whole truth."""

    name = "sampled"

    tries: Count = 100

    def of(self, truth: Completion) -> float:
        once = math.exp(sum(truth.logprobs))
        return 1.0 if once >= 1 else -math.expm1(self.tries * math.log1p(-once))
