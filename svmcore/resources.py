"""How many cores and how much memory this process may use, containers included."""

import os
from functools import cache
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@cache
def memory_bytes() -> int:
    """The least of the machine's memory, the container's limit and SVMCORE_MEMORY_BYTES."""
    import psutil

    texts = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.exists()]
    texts.append(os.environ.get("SVMCORE_MEMORY_BYTES", ""))
    return min([int(psutil.virtual_memory().total), *(int(text) for text in texts if text.isdigit())])
