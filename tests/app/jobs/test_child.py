import errno
import os
from multiprocessing import Pipe

import pytest

from svmserve.jobs.child import Fitting
from svmserve.jobs.job import Message, Order


@pytest.mark.parametrize(("code", "words"), [(errno.EROFS, "read-only"), (errno.ENOSPC, "no room")])
def test_a_job_that_could_not_publish_fails_before_it_fits(site, monkeypatch, code, words):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    job, request = site.jobs._find(site.submit().id)
    monkeypatch.setattr(os, "link", refuse)
    ours, theirs = Pipe()
    with ours, theirs:
        Fitting(site.settings, theirs).run(Order(job=job.id, request=request))
        started, ended = (Message.model_validate_json(ours.recv_bytes()) for _ in range(2))
    assert started.progress.stage == "starting"
    assert words in ended.outcome.error
    assert not any(path.is_file() for path in site.folder.glob("models/**/*"))
