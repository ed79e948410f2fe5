import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from svmserve.errors import Damaged, Invalid, NotFound, Unavailable
from svmserve.registry import ModelCache, Registry, cached_read
from tests import backends
from tests.servers import eventually


def replica(settings, **changes):
    return closing(ModelCache(Registry(settings.model_copy(update=changes))))


def test_peek_has_only_what_get_has_loaded(registry, settings, model):
    registry.publish("m", model(1))
    with replica(settings, refresh_seconds=60) as cache:
        assert cache.peek("m") is None
        loaded = cache.get()
        assert (loaded.name, loaded.version) == ("m", 1)
        assert [cache.peek(), cache.peek("m", "1"), cache.peek("m", "latest")] == [loaded] * 3
        assert cache.peek("m", "2") is cache.peek("other") is None


def test_the_default_model_is_the_named_one_or_the_only_one(registry, settings, model):
    with replica(settings) as cache, replica(settings, default_model="b") as named:
        with pytest.raises(NotFound, match="no model yet"):
            cache.get()
        registry.publish("a", model(1))
        assert cache.get().name == "a"
        registry.publish("b", model(2))
        assert cache.peek() is None
        with pytest.raises(Invalid, match="the models are a, b"):
            cache.get()
        assert named.get().name == "b"


def test_once_a_promotion_returns_no_replica_serves_the_old_version(settings, model):
    registry = Registry(settings.model_copy(update={"refresh_seconds": 0.03}))
    registry.publish("m", model(1))
    promoted, done = [1], threading.Event()

    def ask():
        seen = set()
        with replica(registry.settings) as cache:
            while not done.wait(0.001):
                at_least = promoted[0]
                loaded = cache.peek("m") or cache.get("m")
                assert at_least <= loaded.version == loaded.model.predict([[0.0]])[0]
                seen.add(loaded.version)
        return seen

    with ThreadPoolExecutor(2) as threads:
        askers = [threads.submit(ask) for _ in range(2)]
        try:
            for label in range(2, 12):
                promoted[0] = registry.publish("m", model(label), promote=True, force=True).version
                registry.delete_version("m", label - 1)
        finally:
            done.set()
        assert all(len(asker.result()) > 2 for asker in askers)


def test_a_deleted_model_stops_serving_and_frees_its_memory(registry, settings, model):
    registry.publish("m", model(1))
    with replica(settings) as cache:
        held = weakref.ref(cache.get("m").model)
        registry.delete_model("m")
        assert cache.peek("m") is None
        with pytest.raises(NotFound):
            cache.get("m")
        gc.collect()
        assert (held(), cache.nbytes) == (None, 0)


def test_the_least_recently_used_model_makes_room(registry, settings, model):
    for name in "abc":
        registry.publish(name, model(1))
    size = registry.load("a").nbytes
    with replica(settings, cache_bytes=int(2.5 * size), refresh_seconds=60) as cache:
        for name in "abac":
            cache.get(name)
        assert [name for name in "abc" if cache.peek(name)] == ["a", "c"]
    with replica(settings, cache_bytes=1) as cache:
        assert [cache.get(name).name for name in "ab"] == ["a", "b"]
        assert cache.nbytes == size


def test_a_damaged_model_does_not_hold_back_the_others(registry, settings, model):
    for name in "abc":
        registry.publish(name, model(1))
    next(Path(settings.models, "a/files").iterdir()).write_bytes(b"torn")
    Path(settings.models, "b/log/00000001.json").write_text("{")
    with replica(settings, refresh_seconds=60) as cache:
        assert sorted(cache.warm()) == ["a", "b"]
        assert cache.peek("c").version == 1
        with pytest.raises(Damaged):
            cache.get("a")


def test_loaded_models_serve_while_the_bucket_is_down_and_catch_up_after(settings, model):
    with backends.s3() as s3:
        registry = Registry(settings.model_copy(update={"models": s3.new_bucket()}))
        for label in (1, 2):
            registry.publish("m", model(label))
        with replica(registry.settings) as cache:
            assert cache.warm() == {}
            s3.stop()
            time.sleep(0.01)
            assert [cache.get().version, cache.get("m", 1).version] == [1, 1]
            with pytest.raises(Unavailable):
                cache.get("m", 2)
            s3.start()
            registry.set_alias("m", "live", 2, force=True)
            eventually(lambda: cache.get().version == 2, 10)


def test_an_outage_in_the_middle_of_a_swap_leaves_the_old_version_serving(settings, model):
    with backends.s3() as s3:
        registry = Registry(settings.model_copy(update={"models": s3.new_bucket()}))
        registry.publish("m", model(1))
        with replica(registry.settings) as cache:
            cache.warm()
            registry.publish("m", model(2), promote=True, force=True)
            eventually(lambda: cache.state("m").aliases == {"live": 2}, 10)
            s3.stop()
            loaded = cache.get("m")
            assert loaded.version == loaded.model.predict([[0.0]])[0] == 1


def test_a_store_that_hangs_does_not_hang_requests(monkeypatch):
    monkeypatch.setattr(cached_read, "PATIENCE", 0.05)
    answering, values = threading.Event(), iter(["old"])
    with ThreadPoolExecutor(1) as threads:
        value = cached_read.CachedRead(lambda: next(values, None) or (answering.wait(30) and "new"), 0.01, threads)
        assert value.get() == "old"
        time.sleep(0.02)
        assert value.peek() is None
        assert value.get() == "old"
        answering.set()
        eventually(lambda: value.get() == "new", 10)
