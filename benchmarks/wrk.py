"""Load from wrk, on loopback."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "%s"
wrk.body = io.open("body", "rb"):read("*a")
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    media_type: str = "application/json"


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    median_ms: float
    p99_ms: float


def pinned(core: int | None) -> list[str]:
    """What goes before a command to hold it and its children to one core."""
    return [] if core is None else ["taskset", "-c", str(core)]


def run(url: str, request: Request, seconds: int, connections: int, core: int | None = None) -> Load:
    """Raises if any request fails, since an error is quicker than an answer."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(request.body)
        Path(folder, "post.lua").write_text(_SCRIPT % request.media_type)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-spost.lua", url + request.path]
        # In a session of its own, it does not share its CPU time with the benchmark's other callers.
        output = subprocess.check_output(pinned(core) + command, cwd=folder, text=True, start_new_session=True)
    requests, microseconds, median, p99, errors = map(float, output.splitlines()[-1].split())
    if errors or not requests:
        raise RuntimeError(f"{errors:.0f} of {requests:.0f} requests to {request.path} failed:\n{output}")
    return Load(int(requests), 1e6 * requests / microseconds, median / 1000, p99 / 1000)
