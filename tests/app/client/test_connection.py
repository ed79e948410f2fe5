"""The client when an answer is late, lost or foreign. A stand-in on loopback makes each happen at the right moment."""

import json
import pickle
import signal
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from svmserve.client import Client, JobFailed, ServerError, Unreachable
from tests.servers import free_port

ROWS = b"x,y\n1,a\n5,b\n"


def job(status, **fields):
    progress = {"stage": "fit", "fraction": 0}
    return {"id": "j", "model": "m", "status": status, "progress": progress, "created": "2024-01-01T00:00Z", **fields}


@contextmanager
def stand_in(answer, **options):
    """A client of a server that sends `answer(path)` as JSON, or hangs up if that is None."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            if (document := answer(self.path)) is not None:
                with suppress(ConnectionError):
                    self.send_response_only(200)
                    self.end_headers()
                    self.wfile.write(json.dumps(document).encode())

    Handler.do_GET = Handler.do_POST = Handler.respond
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", **options) as client:
                yield client
        finally:
            server.shutdown()


def test_ctrl_c_while_the_server_stores_the_job_cancels_it():
    asked, handler = [], signal.getsignal(signal.SIGINT)

    def answer(path):
        asked.append(path)
        if path.startswith("/train"):
            time.sleep(0.3)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
        return job("cancelled" if path.endswith("cancel") else "queued")

    with stand_in(answer) as client, pytest.raises(KeyboardInterrupt):
        client.train("m", ROWS, target="y")
    assert asked[1:] == ["/jobs/j/cancel"]
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("outcome", "message"), [(None, "job j may still run"), (job("succeeded", version=3), "had published version 3")]
)
def test_ctrl_c_says_so_when_it_could_not_cancel(outcome, message):
    def interrupt(_):
        raise KeyboardInterrupt

    with (
        stand_in(lambda path: outcome if path.endswith("cancel") else job("running")) as client,
        pytest.warns(UserWarning, match=message),
        pytest.raises(KeyboardInterrupt),
    ):
        client.train("m", ROWS, target="y", progress=interrupt)


def test_a_poll_may_last_longer_than_the_timeout_for_other_answers():
    def answer(_):
        time.sleep(0.6)
        return job("succeeded")

    with stand_in(answer, timeout=0.3) as client:
        assert client.wait("j", timeout=3).status == "succeeded"


def test_a_poll_that_is_never_answered_is_given_up_and_sent_again(monkeypatch):
    monkeypatch.setattr("svmserve.client.connection._POLL_SECONDS", 0.2, raising=False)
    polls, over = [], threading.Event()

    def answer(path):
        polls.append(path)
        if len(polls) == 1:
            over.wait(5)
            return job("failed", error="the first poll was awaited for ever")
        over.set()
        return job("succeeded")

    with stand_in(answer, timeout=None) as client:
        assert client.wait("j", progress=lambda _: None).status == "succeeded"


@pytest.mark.parametrize("document", [{"data": []}, [1], {"model": "m", "version": 1, "models": [1], "jobs": 3}])
def test_the_json_of_another_service_is_told_from_ours(document):
    with stand_in(lambda _: document) as client:
        for call in (
            client.models,
            client.jobs,
            lambda: client.rollback("m"),
            lambda: client.predict("m", [[1]]),
            lambda: client.predict_proba("m", ROWS),
            lambda: client.evaluate("m", ROWS),
            lambda: client.train("m", ROWS, target="y"),
        ):
            with pytest.raises(ServerError, match="not as svmserve does"):
                call()


def test_a_change_whose_answer_was_lost_is_not_presented_as_safe_to_repeat():
    with stand_in(lambda _: None) as client:
        for change in (lambda: client.rollback("m"), lambda: client.train("m", ROWS, target="y")):
            with pytest.raises(Unreachable, match="may have acted on the request"):
                change()
    with (
        pytest.raises(Unreachable, match=r"that the server runs$"),
        Client(f"http://127.0.0.1:{free_port()}") as client,
    ):
        client.rollback("m")


def test_a_failed_job_can_be_raised_across_processes():
    with stand_in(lambda _: job("failed", error="no memory")) as client, pytest.raises(JobFailed) as failure:
        client.wait("j")
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (str(copy), copy.job.id) == ("no memory", "j")
