import errno
import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from svmserve.errors import Misconfigured, ReadOnly, StorageFull, Unavailable
from svmserve.storage import bucket, open_store
from tests import backends


@pytest.fixture(scope="module")
def s3():
    with backends.s3() as server:
        yield server


@pytest.fixture(params=["folder", "bucket"])
def store(request, tmp_path, s3):
    return open_store(str(tmp_path / "store") if request.param == "folder" else f"{s3.new_bucket()}/some/prefix")


def test_an_unused_store_is_empty(store, tmp_path):
    assert (store.read("a/b"), store.objects("a"), store.folders()) == (None, {}, [])
    assert store.local_path("a/b", tmp_path) is None
    store.delete("a/b")
    assert not (tmp_path / "store").exists()


def test_one_of_many_racing_writers_wins(store):
    with ThreadPoolExecutor(8) as threads:
        won = list(threads.map(lambda i: store.create("m/log/1", bytes([i]) * 1000), range(8)))
    assert sum(won) == 1
    assert store.read("m/log/1") == bytes([won.index(True)]) * 1000
    assert store.folders() == ["m"]
    assert store.objects("m/log") == {"1": pytest.approx(time.time(), abs=60)}


def test_a_file_larger_than_one_part_comes_back_whole(store, tmp_path):
    source = tmp_path / "source"
    source.write_bytes(os.urandom(6 * 2**20))
    store.put("big", source)
    assert store.local_path("big", tmp_path).read_bytes() == source.read_bytes()
    store.delete("big")
    assert store.objects() == {}


def test_the_data_is_synced_before_it_is_named_and_the_name_before_the_answer(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync

    def record(descriptor):
        status = os.fstat(descriptor)
        what = status.st_ino if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes"
        synced.append((what, (tmp_path / "a/b").exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    open_store(str(tmp_path)).create("a/b", b"12345")
    assert synced == [(tmp_path.stat().st_ino, False), ("5 bytes", False), ((tmp_path / "a").stat().st_ino, True)]


@pytest.mark.parametrize(
    ("code", "error"), [(errno.ENOSPC, StorageFull), (errno.EROFS, ReadOnly), (errno.EIO, Unavailable)]
)
def test_a_failed_write_names_its_cause_and_leaves_nothing(tmp_path, monkeypatch, code, error):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "link", fail)
    with pytest.raises(error, match=tmp_path.name):
        open_store(str(tmp_path)).create("a", b"data")
    assert list(tmp_path.iterdir()) == []


def test_a_bucket_that_is_down_or_missing_is_not_taken_for_empty(s3, tmp_path):
    missing = open_store("s3://no-such-bucket")
    for action in (missing.folders, lambda: missing.read("a")):
        with pytest.raises(Unavailable, match="no-such-bucket"):
            action()
    store = open_store(s3.new_bucket())
    s3.stop()
    try:
        for action in (
            lambda: store.read("a"),
            lambda: store.create("a", b""),
            lambda: store.local_path("a", tmp_path),
        ):
            with pytest.raises(Unavailable):
                action()
    finally:
        s3.start()


def test_a_missing_bucket_is_named_as_the_cause_even_by_a_read(s3):
    with pytest.raises(Misconfigured, match=r"NoSuchBucket.*create the bucket"):
        open_store("s3://never-made").read("a")


def test_a_file_that_meets_a_conflict_is_still_stored(s3, monkeypatch):
    store, conflicts = open_store(s3.new_bucket()), [b"HTTP/1.1 409 Conflict\r\nContent-Length: 0\r\n\r\n"] * 2
    monkeypatch.setattr(s3, "tamper", lambda piece: piece.startswith(b"PUT ") and conflicts and conflicts.pop())
    store.put("file", b"model")
    assert (store.read("file"), conflicts) == (b"model", [])


def test_a_file_may_take_longer_to_send_than_an_answer_may_take(s3, monkeypatch):
    monkeypatch.setattr(bucket, "ANSWER_SECONDS", 1)
    store = open_store(s3.new_bucket())
    monkeypatch.setattr(s3, "tamper", lambda piece: time.sleep(1.3 * piece.startswith(b"PUT ")))
    store.put("file", b"model")
    assert store.read("file") == b"model"
