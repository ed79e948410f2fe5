import time

from svmcore.kernels.compiling import NOTICE
from svmserve.jobs.job import COMPILING
from tests.servers import eventually


def test_a_job_that_waits_for_the_compiler_says_so_and_its_clock_has_not_started(site, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    job = site.submit(max_time=0.01)
    worker = site.worker(job_grace_seconds=0.01)
    eventually(lambda: site.jobs.get(job.id).progress.stage == COMPILING, what="the job to say that it compiles")
    time.sleep(0.5)
    assert site.jobs.get(job.id).status == "running"
    assert [line["level"] for line in worker.lines() if line["message"].startswith(NOTICE)] == ["warning"]
