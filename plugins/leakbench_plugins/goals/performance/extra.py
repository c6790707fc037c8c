"""Checks for the packages that only the extra `retrain` installs."""

from importlib.util import find_spec

from leakbench import LeakbenchError


def require(module: str) -> None:
    if find_spec(module) is None:
        raise LeakbenchError(f"this needs the package {module}: install leakbench with its extra `retrain`")
