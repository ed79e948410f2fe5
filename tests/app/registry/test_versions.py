import errno
import hashlib
import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from svmcore.errors import FitWarning
from svmserve.errors import Conflict, Damaged, Invalid, NotFound, Revoked, StorageFull, Unavailable
from svmserve.registry import Published, Registry
from svmserve.registry.sweeping import suffix
from svmserve.settings import Settings
from svmserve.storage import Folder
from tests import backends


def files(registry, name="m"):
    return sorted(path.name for path in Path(registry.settings.models, name, "files").iterdir())


def test_only_the_first_version_goes_live_by_itself(registry, model):
    assert registry.publish("m", model(1)) == Published(1, live=True)
    assert registry.publish("m", model(2)) == Published(2, live=False)
    assert registry.load("m").predict([[0.0]])[0] == 1
    assert registry.publish("m", model(3), promote=True, force=True) == Published(3, live=True)
    registry.delete_alias("m", "live")
    assert registry.publish("m", model(4)) == Published(4, live=False)


def test_an_unconverged_version_goes_live_only_by_promotion(registry, model):
    with pytest.warns(FitWarning):
        stopped = model(1, max_iter=1, C=100)
    assert not registry.publish("m", stopped, promote=True).live
    with pytest.raises(NotFound, match="no live version: promote one of 1"):
        registry.load("m")
    assert registry.publish("m", model(2)).live
    assert registry.set_alias("m", "live", 1, force=True).aliases == {"live": 1}


def test_latest_is_numeric_and_a_number_is_never_reused(registry, model):
    for _ in range(10):
        registry.publish("m", model(1))
    assert registry.state("m").resolve("latest").version == 10
    assert registry.delete_version("m", 10).resolve("latest").version == 9
    assert Registry(registry.settings).publish("m", model(1)).version == 11
    registry.delete_model("m")
    assert (registry.names(), files(registry)) == ([], [])
    assert registry.publish("m", model(1)) == Published(12, live=True)


def test_deleting_a_version_spares_its_twin_and_an_aliased_one(registry, model):
    for _ in range(3):
        registry.publish("m", model(1))
    registry.set_alias("m", "canary", "latest")
    for version, alias in ((1, "live"), (3, "canary")):
        with pytest.raises(Conflict, match=f"is {alias}"):
            registry.delete_version("m", version)
    registry.delete_version("m", 2)
    assert len(files(registry)) == 2
    assert registry.load("m", "canary").predict([[0.0]])[0] == 1


def test_each_rollback_steps_further_back_and_skips_deleted_versions(registry, model):
    for label in (1, 2, 3, 4):
        registry.publish("m", model(label), promote=True, force=True)
    registry.set_alias("m", "live", 4, force=True)
    registry.delete_version("m", 2)
    assert registry.rollback("m").aliases["live"] == 3
    registry.publish("m", model(5), promote=True, force=True)
    assert [Registry(registry.settings).rollback("m").aliases["live"] for _ in range(2)] == [3, 1]
    with pytest.raises(Conflict, match="no earlier live version"):
        registry.rollback("m")


@pytest.mark.parametrize("name", ["../x", "a/b", "", ".", "..", "a\n", "x" * 65, "a\0", "é"])
def test_a_name_that_is_not_one_plain_folder_is_refused(registry, model, tmp_path, name):
    for action in (lambda: registry.publish(name, model(1)), lambda: registry.state(name)):
        with pytest.raises(Invalid, match="not a model name"):
            action()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("alias", ["latest", "7", "a b", ""])
def test_an_alias_cannot_pass_for_a_number_or_for_latest(registry, model, alias):
    registry.publish("m", model(1))
    with pytest.raises(Invalid):
        registry.set_alias("m", alias, 1)


def test_a_ticket_publishes_once_or_never(registry, model):
    assert registry.publish("m", model(1), ticket="a") == registry.publish("m", model(2), ticket="a")
    assert registry.revoke("m", "a") == Published(1, live=True)
    assert registry.revoke("m", "b") is None
    with pytest.raises(Revoked):
        registry.publish("m", model(2), ticket="b")
    assert files(registry) == [registry.state("m").resolve("latest").file]


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_racing_writers_keep_every_rule(settings, model, kind):
    with backends.s3() as s3, ThreadPoolExecutor(6) as threads:
        if kind == "bucket":
            settings = settings.model_copy(update={"models": s3.new_bucket()})
        made = model(1)

        def race(*actions):
            def run(action):
                with suppress(Conflict, NotFound):
                    return action(Registry(settings))

            return list(threads.map(run, actions))

        published = race(*[lambda registry: registry.publish("m", made)] * 6)
        assert sorted((p.version, p.live) for p in published) == [(n, n == 1) for n in range(1, 7)]
        for n in range(2, 7):
            aliased, deleted, publish, revoke = race(
                lambda registry, n=n: registry.set_alias("m", f"a{n}", n),
                lambda registry, n=n: registry.delete_version("m", n),
                lambda registry, n=n: registry.publish("m", made, ticket=str(n)),
                lambda registry, n=n: registry.revoke("m", str(n)),
            )
            assert (aliased is None) != (deleted is None)
            assert publish == revoke
        registry = Registry(settings)
        assert {registry.load("m", n).predict([[0.0]])[0] for n in registry.state("m").versions} == {1}


@pytest.mark.parametrize("harm", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + bytes([b[-1] ^ 1]), None])
def test_a_damaged_version_is_named_and_cannot_go_live(registry, model, harm):
    for label in (1, 2):
        registry.publish("m", model(label), promote=True, force=True)
    path = Path(registry.settings.models, "m/files", registry.state("m").versions[1].file)
    path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()
    for action in (lambda: registry.set_alias("m", "live", 1, force=True), lambda: registry.rollback("m")):
        with pytest.raises(Damaged, match='version 1 of model "m" is damaged'):
            action()
    assert registry.load("m").predict([[0.0]])[0] == 2


def test_a_file_is_checked_for_download_without_being_held_in_memory(registry, model):
    registry.publish("m", model(1))
    found, content = registry.state("m").resolve(1), bytes(8 * 2**20)
    large = found.model_copy(update={"file": found.file.replace(found.sha256, hashlib.sha256(content).hexdigest())})
    for version in (found, large):
        (path := Path(registry.settings.models, "m/files", version.file)).write_bytes(content)
    with pytest.raises(Damaged, match="not the one that was published"):
        registry.open_file("m", found)
    tracemalloc.start()
    with registry.open_file("m", large) as file:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert file.read() == content
    assert peak < len(content) / 4
    path.unlink()
    with pytest.raises(Damaged, match="missing"):
        registry.open_file("m", large)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "is missing"), ('{"act', "is damaged"), ('{"format": 3, "action": "new"}', "later format")],
)
def test_a_damaged_log_is_never_written_over_or_swept(registry, model, text, message):
    for label in (1, 2, 3):
        registry.publish("m", model(label))
    record = Path(registry.settings.models, "m/log/00000002.json")
    record.write_text(text) if text else record.unlink()
    restarted = Registry(registry.settings)
    with pytest.raises(Damaged, match=f"00000002.json .*{message}"):
        restarted.publish("m", model(4))
    restarted.sweep(older_than=0)
    assert (restarted.names(), len(files(registry))) == (["m"], 3)


@pytest.mark.parametrize("restart", [False, True])
def test_a_model_with_a_cut_record_can_be_deleted_and_its_numbers_are_not_reused(registry, model, restart):
    for last in (3, 9):
        while registry.publish("m", model(1)).version < last:
            pass
        Path(registry.settings.models, "m/log/00000002.json").write_text('{"act')
        (Registry(registry.settings) if restart else registry).delete_model("m")
        assert (registry.names(), len(files(registry))) == ([], 0)
    assert Registry(registry.settings).publish("m", model(1)).version > 9


def test_a_model_of_a_later_format_is_not_deleted_as_damaged(registry, model):
    registry.publish("m", model(1))
    Path(registry.settings.models, "m/log/00000001.json").write_text('{"format": 3}')
    with pytest.raises(Damaged, match="later format"):
        registry.delete_model("m")
    assert len(files(registry)) == 1


def test_an_older_log_does_not_condemn_the_newer_files(registry, model, tmp_path):
    log = Path(registry.settings.models, "m/log")
    registry.publish("m", model(1))
    shutil.copytree(log, tmp_path / "older")
    for label in (2, 3):
        registry.publish("m", model(label))
    log.rename(tmp_path / "newer")
    (tmp_path / "older").rename(log)
    registry.publish("m", model(4))
    registry.sweep(older_than=0)
    shutil.rmtree(log)
    (tmp_path / "newer").rename(log)
    assert [registry.load("m", number).predict([[0.0]])[0] for number in (1, 2, 3)] == [1, 2, 3]


def test_reads_do_not_grow_with_a_models_history(registry, model, monkeypatch):
    registry.publish("m", model(1))
    for number in range(49):
        registry.set_alias("m", f"a{number}", 1)
    read, keys = Folder.read, []
    monkeypatch.setattr(Folder, "read", lambda store, key: keys.append(key) or read(store, key))
    restarted = Registry(registry.settings)
    assert restarted.states()["m"] == registry.state("m")
    keys.clear()
    assert len(Registry(registry.settings).state("m").history) == 50
    assert len(keys) <= 4
    keys.clear()
    restarted.states()
    assert len(keys) == 2


@pytest.mark.parametrize("harm", ["cut", "stale"])
def test_a_checkpoint_that_is_not_the_logs_is_passed_over(registry, model, harm):
    for name in ("m", "other"):
        registry.publish(name, model(1))
        for number in range(8):
            registry.set_alias(name, f"{name}{number}", 1)
    ours, theirs = (next(Path(registry.settings.models, name).glob("log/*.checkpoint")) for name in ("m", "other"))
    ours.write_bytes(ours.read_bytes()[:-20] if harm == "cut" else theirs.read_bytes())
    assert Registry(registry.settings).state("m") == registry.state("m")


@pytest.mark.parametrize("failing_write", [1, 2])
def test_a_full_disk_leaves_the_registry_whole(registry, model, monkeypatch, failing_write):
    registry.publish("m", model(1))
    before, link, writes = sorted(Path(registry.settings.models).rglob("*")), os.link, []

    def link_until_full(*paths):
        writes.append(paths)
        if len(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")
        link(*paths)

    monkeypatch.setattr(os, "link", link_until_full)
    with pytest.raises(StorageFull, match="free some space"):
        registry.publish("m", model(2), promote=True, force=True)
    assert sorted(Path(registry.settings.models).rglob("*")) == before
    assert registry.publish("m", model(2)).version == 2


def test_a_record_whose_answer_was_lost_keeps_its_file(registry, model, monkeypatch):
    create = Folder.create

    def lose_the_answer(store, key, data):
        create(store, key, data)
        if "/log/" in key:
            raise Unavailable("connection reset")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Folder, "create", lose_the_answer)
        registry.publish("m", model(1), ticket="a")
    assert registry.publish("m", model(1), ticket="a").version == 1
    assert registry.load("m").predict([[0.0]])[0] == 1


def test_the_sweep_takes_only_old_leftovers_of_ours(registry, model):
    registry.publish("m", model(1))
    folder = Path(registry.settings.models, "m/files")
    (folder / "notes.txt").touch()
    kept = files(registry)
    registry.revoke("m", "cancelled")
    for leftover in (f"{'0' * 64}-{suffix('cancelled')}.safetensors", ".0123456789abcdef.part"):
        (folder / leftover).touch()
    registry.sweep(older_than=3600)
    assert len(files(registry)) == 4
    registry.sweep(older_than=0)
    assert files(registry) == kept


def test_a_folder_restored_from_a_backup_is_read_afresh(registry, model, tmp_path):
    registry.publish("m", model(1))
    shutil.copytree(registry.settings.models, tmp_path / "backup")
    registry.publish("m", model(2), promote=True, force=True)
    assert registry.state("m").aliases == {"live": 2}
    shutil.rmtree(registry.settings.models)
    (tmp_path / "backup").rename(registry.settings.models)
    assert registry.state("m").aliases == {"live": 1}


def test_a_format_1_registry_opens_and_takes_more(tmp_path, model):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "models")
    registry = Registry(Settings(models=str(tmp_path / "models"), refresh_seconds=0.005))
    state = registry.state("m")
    assert (list(state.versions), state.aliases) == ([2, 3], {"live": 2, "canary": 3})
    assert [registry.load("m", alias).predict([[0.0]])[0] for alias in ("live", "canary")] == [2, 3]
    with pytest.raises(Revoked):
        registry.publish("m", model(1), ticket="c" * 32)
    assert registry.publish("m", model(1)) == Published(5, live=False)
