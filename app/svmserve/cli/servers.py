"""The commands that run until they are stopped."""

from typing import Annotated

from typer import Option

from svmserve.cli.places import read_settings


def serve(
    host: Annotated[str, Option(help="The address to listen on. Other machines need a key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 8000,
    workers: Annotated[int, Option(min=1, help="How many processes answer requests.")] = 1,
    trainer: Annotated[bool, Option(help="Also run a training worker.")] = True,
) -> None:
    """Run the API, the console and a training worker."""
    from svmserve import serving

    read_settings()
    serving.serve(host, port, workers, trainer)


def worker() -> None:
    """Run a training worker alone."""
    from svmserve.jobs.worker import run_worker

    run_worker(read_settings())
