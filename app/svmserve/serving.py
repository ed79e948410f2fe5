"""Run the HTTP server, and a training worker beside it."""

import logging
import os
import resource
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from tempfile import TemporaryDirectory

import uvicorn
from uvicorn.supervisors import Multiprocess

from svmserve import jobs
from svmserve.errors import Unavailable
from svmserve.logs import configure_logging
from svmserve.settings import Settings

logger = logging.getLogger(__name__)

# Under Kubernetes's and compose's wait before SIGKILL.
GRACE_SECONDS = 25
# Over the 60 s for which proxies keep idle connections, so that they never reuse one that is being closed.
KEEP_ALIVE_SECONDS = 75
OPEN_FILES = 65_536


def serve(host: str = "127.0.0.1", port: int = 8000, workers: int = 1, trainer: bool = True) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests in flight. Running jobs resume at the next start."""
    settings = Settings()
    configure_logging(settings.log_level)
    _allow_many_connections()
    config = uvicorn.Config(
        "svmserve.main:app",
        workers=workers,
        http="svmserve.api.protocol:EagerProtocol",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    # uvicorn raises the signal again once it has shut down. This lets the blocks below close, and exits with 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, config.backlog))
        address = f"[{host}]" if ":" in host else host
        logger.info("serving on http://%s:%d, with the API's docs at /docs", address, listener.getsockname()[1])
        keyless = settings.auth == "on" and not (settings.api_key or settings.admin_key)
        if keyless and not ip_address(listener.getsockname()[0]).is_loopback:
            logger.warning("no key is set, so other machines are refused: set SVMSERVE_ADMIN_KEY or SVMSERVE_API_KEY")
        if trainer:
            stack.enter_context(jobs.trainer(settings))
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(TemporaryDirectory(prefix="svmserve-"))
            Multiprocess(config, [listener]).run()


def _allow_many_connections() -> None:
    """A process often starts with room for 1,024 open files, which long polls alone can fill."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _listen(host: str, port: int, backlog: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=backlog)
    except OSError as error:
        raise Unavailable(
            f"cannot listen on {host} port {port}: {error.strerror}. Choose another --port or --host"
        ) from None
