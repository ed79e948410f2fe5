"""Many long polls share one query."""

import asyncio
from types import SimpleNamespace

import pytest

from svmserve.api.waiting import JobWatcher
from svmserve.errors import NotFound, Unavailable


class CountingJobs:
    def __init__(self, *ids):
        self.jobs, self.queries, self.down = {name: SimpleNamespace(id=name, ended=False) for name in ids}, 0, False

    def get_many(self, ids):
        self.queries += 1
        if self.down:
            raise Unavailable("down")
        return {name: self.jobs[name] for name in ids if name in self.jobs}

    def unknown(self, name):
        return NotFound(name)


def test_a_thousand_callers_cost_what_one_does_and_nothing_once_they_leave():
    async def main():
        jobs = CountingJobs("a", "b")
        watcher = JobWatcher(jobs, lambda: False)
        callers = [asyncio.create_task(watcher.wait(name, 60)) for name in "ab" * 500]
        await asyncio.sleep(0.2)
        jobs.jobs["a"] = SimpleNamespace(id="a", ended=True)
        assert {(job.id, job.ended) for job in await asyncio.gather(*callers[::2])} == {("a", True)}
        assert jobs.queries < 20
        assert not any(caller.done() for caller in callers[1::2])
        for caller in callers:
            caller.cancel()
        await asyncio.sleep(0.1)
        asked = jobs.queries
        await asyncio.sleep(0.3)
        assert jobs.queries == asked

    asyncio.run(main())


def test_a_wait_ends_with_its_time_an_outage_or_an_unknown_job():
    async def main():
        jobs = CountingJobs("a")
        watcher = JobWatcher(jobs, lambda: False)
        assert (await watcher.wait("a", 1e-6)).ended is False
        with pytest.raises(NotFound):
            await watcher.wait("nobody", 60)
        jobs.down = True
        assert (await watcher.wait("a", 60, jobs.jobs["a"])).id == "a"
        with pytest.raises(Unavailable):
            await watcher.wait("a", 60)

    asyncio.run(asyncio.wait_for(main(), 20))
