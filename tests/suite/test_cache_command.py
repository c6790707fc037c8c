import os
import time

import pytest
from typer.testing import CliRunner

from leakbench import LeakbenchError, Workspace
from leakbench.cli import app


def cache(*arguments):
    return CliRunner().invoke(app, ["cache", *arguments], catch_exceptions=False).stdout


@pytest.fixture
def victims(home):
    """Three of a megabyte. One is in use for as long as the test runs, and one was last used a week ago."""

    def fill(folder):
        (folder / "weights").write_bytes(bytes(10**6))

    using = Workspace.open()
    for key, workspace in (("aa", using), ("bb", Workspace.open()), ("cc", Workspace.open())):
        workspace.victims.trained(key, fill, f"about {key}")
    del workspace
    for path in (*home.glob("victims/cc*"), *home.glob("victims/cc/*")):
        os.utime(path, (week_ago := time.time() - 7 * 86400, week_ago))
    (home / "victims/notes").mkdir()
    yield lambda: {path.name for path in home.glob("victims/*") if path.is_dir()}
    del using


def test_it_shows_each_victim_and_removes_nothing_unasked(victims):
    *_, oldest, one, other, total = (line.split() for line in cache().splitlines())
    assert oldest[:3] == ["cc", "ready", "1.00MB"] and oldest[-2:] == ["about", "cc"]
    assert sorted([one[:3], other[:3]]) == [["aa", "in", "use"], ["bb", "ready", "1.00MB"]]
    assert total[:3] == ["3", "victims,", "3.00MB,"] and victims() == {"aa", "bb", "cc", "notes"}


@pytest.mark.parametrize(
    ("arguments", "gone"), [([], {"bb", "cc"}), (["--older-than", "6"], {"cc"}), (["a", "b"], {"bb"})]
)
def test_it_prunes_what_is_asked_and_not_in_use(victims, arguments, gone):
    assert f"removed {len(gone)}, which frees {len(gone)}.00MB" in cache("--prune", *arguments)
    assert victims() == {"aa", "bb", "cc", "notes"} - gone


def test_using_a_victim_makes_it_recent(victims):
    Workspace.open().victims.trained("cc", lambda folder: pytest.fail("it is there"))
    assert "removed 0" in cache("--prune", "--older-than", "6")


@pytest.mark.parametrize("key", ["", "dd", "../results"])
def test_an_unknown_key_prunes_nothing(victims, key):
    with pytest.raises(LeakbenchError, match="no victim"):
        cache("--prune", "bb", key)
    assert "bb" in victims()


def test_without_a_home_it_makes_none(home):
    assert cache().startswith("0 victims") and not home.exists()
