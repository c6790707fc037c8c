from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Gt

from leakbench import Backend, Runner, Weights
from leakbench.models import best_device, best_dtype, open_engine


@dataclass(frozen=True)
class Local(Backend):
    """leakbench's own engine, in this process."""

    name = "local"
    is_default = True

    dtype: Literal["auto", "bfloat16", "float32"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cache_gb: Annotated[float, Gt(0)] | None = None

    def environment(self) -> dict[str, str]:
        device = best_device() if self.device == "auto" else self.device
        return {"device": device, "dtype": best_dtype(device) if self.dtype == "auto" else self.dtype}

    def open(self, weights: Weights) -> Runner:
        cache_bytes = int(self.cache_gb * 2**30) if self.cache_gb else None
        return open_engine(weights, self.environment()["device"], self.dtype, cache_bytes)
