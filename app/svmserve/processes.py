"""Starting, watching and explaining the child processes of a server or a worker."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil


def resident(pid: int) -> int:
    """Its own memory in bytes, without the pages of mapped files, which the system can drop. 0 once it is gone."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))


def run_in_background(pid: int, niceness: int = 0) -> None:
    """It keeps a fair share of the CPU, but never takes a core from a server that has just woken for a request.

    Call it at once: threads inherit the policy, and importing BLAS starts some.
    """
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)
        if hasattr(os, "SCHED_BATCH"):
            os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def run_when_idle(pid: int) -> None:
    """It gets only the CPU time that nothing else on the machine wants. `pid` must lead a session."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)
        # Outside a CPU cgroup, Linux shares time between sessions first, and only then looks at priorities.
        # It takes one such change in 0.1 s from unprivileged users, and workers may start together.
        for _ in range(20):
            with suppress(BlockingIOError):
                Path(f"/proc/{pid}/autogroup").write_text("19")
                return
            time.sleep(0.1)


def be_first_out_of_memory() -> None:
    """When the machine runs out of memory, have it kill this process rather than its parent."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed, as the system does when memory runs out"
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
