"""The membership test that `auto` runs."""

from leakbench import Attack, Oracle, allows
from leakbench_plugins.attacks.label_only import LabelOnly
from leakbench_plugins.attacks.min_k import MinK
from leakbench_plugins.attacks.reference import Reference


def strongest_test(oracle: Oracle) -> Attack:
    """Never `model-free`, under which any victim would pass."""
    if not (allows(oracle.access, "scores") and oracle.most_top):
        return LabelOnly()
    return Reference() if oracle.has_base else MinK()
