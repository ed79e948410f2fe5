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


def test_a_job_with_an_option_of_another_release_is_fitted_without_it_and_stays_off(site):
    job, request = site.jobs._find(site.submit().id)
    later = request.model_copy(update={"options": request.options | {"warp": 9}})
    site.jobs._database().enqueue("f" * 32, later)
    assert [listed.status for listed in site.jobs.list()] == ["queued"] * 2
    ours, theirs = Pipe()
    with ours, theirs:
        fitting = Fitting(site.settings, theirs)
        # The second run is a restart, which finds its version published already.
        for _ in range(2):
            fitting.run(Order(job=job.id, request=later))
            while (outcome := Message.model_validate_json(ours.recv_bytes()).outcome) is None:
                pass
            assert (outcome.version, outcome.live, outcome.error) == (1, False, None)
            assert 'without the option "warp"' in outcome.warnings[0]
