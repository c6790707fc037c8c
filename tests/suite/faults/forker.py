"""Does the imports once, and then forks a real pytest process for each line of JSON that it reads."""

import ctypes
import gc
import json
import os
import shutil
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

import leakbench
from leakbench.engine.choice import Chooser

NO_SMALL_DISK = 77
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def watch(home, at):
    """Counts moments: steps of training and of decoding, and operations on the home's files.

    `at` is the phase, the number of its moment, and the signal to take then.
    """
    counts = Counter()

    def moment(phase):
        counts[phase] += 1
        if at and at[:2] == [phase, counts[phase]]:
            os.kill(os.getpid(), at[2])

    def on_file(event, arguments):
        if event in FILE_EVENTS and str(arguments[0]).startswith(home):
            if str(arguments[0]).startswith(f"{home}/victims/"):
                moment("storing")
            elif counts["attacking"]:
                moment("recording")

    def advance(*arguments, real=Chooser.advance):
        moment("attacking")
        real(*arguments)

    Chooser.advance = advance
    register_optimizer_step_post_hook(lambda *_: moment("training"))
    sys.addaudithook(on_file)
    return counts


def mount_small_disk(folder, size):
    """Seen by this process alone."""
    libc, user, group = ctypes.CDLL(None), os.getuid(), os.getgid()
    if sys.platform != "linux" or libc.unshare(0x10000000 | 0x20000):  # its own users and mounts
        os._exit(NO_SMALL_DISK)
    try:
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
    except PermissionError:
        os._exit(NO_SMALL_DISK)
    if libc.mount(b"none", os.fsencode(folder), b"tmpfs", 0, f"size={size}".encode()):
        os._exit(NO_SMALL_DISK)


def child(job):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs deaf to it
    os.chdir(job["cwd"])
    os.environ.update(job["env"])
    output = os.open(job["log"], os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    home = Path(os.environ["LEAKBENCH_HOME"])
    if job["disk"]:
        mount_small_disk(home.parent, job["disk"])
    counts = watch(str(home), job["at"])
    code = pytest.main(job["arguments"])
    Path(job["log"]).with_suffix(".json").write_text(json.dumps(counts))
    if job["disk"]:  # what is on it moves to a larger one
        shutil.copytree(home, home.parent.with_name("larger"))
    return code


def main(scenario, home):
    leakbench.run_scenario(scenario, home=Path(home))
    gc.freeze()  # or each child's collections would copy all of this memory
    print("ready", flush=True)
    for line in sys.stdin:
        command = json.loads(line)
        if "wait" in command:
            print(os.waitstatus_to_exitcode(os.waitpid(command["wait"], 0)[1]), flush=True)
        elif pid := os.fork():
            print(pid, flush=True)
        else:
            code = 99
            try:
                code = child(command)
            except BaseException:
                traceback.print_exc()
            sys.stdout.flush()
            os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
