import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from svmserve.errors import Conflict, Damaged, Invalid, NotFound
from svmserve.registry import ModelCache, Registry, routed
from svmserve.settings import Settings

KEYS = [b"customer-%d" % n for n in range(4000)]


@pytest.fixture
def three(registry, model):
    """Version 1 was live, 2 is, and 3 waits. All three have the same labels."""
    for C in (1, 2, 3):
        registry.publish("m", model(1, C=C), promote=C < 3)
    return registry


def changes(state):
    return [(event.action, event.version, event.share) for event in state.history[3:]]


def on_canary(state):
    return {key for key in KEYS if routed(state, key) != "live"}


def test_a_growing_share_only_adds_callers_and_is_the_share_asked_for(three):
    sides = [on_canary(three.set_canary("m", 3, share)) for share in (0, 0.1, 0.5, 1)]
    assert sides[0] == set() and sides[1] < sides[2] < sides[3] == set(KEYS)
    # Four standard deviations of a binomial count.
    assert abs(len(sides[1]) - 400) < 76 and abs(len(sides[2]) - 2000) < 127


def test_a_key_keeps_its_side_in_every_release(three):
    # printf m/3/alice | b2sum -l 64 gives 43258c67ef973ab9, which is 0.26229 of 2^64.
    assert [routed(three.set_canary("m", 3, share), b"alice") for share in (0.2622, 0.2623)] == ["live", "3"]


def test_the_next_canary_meets_other_callers(three):
    first, second = (on_canary(three.set_canary("m", version, 0.1)) for version in (3, 1))
    assert len(first & second) < len(first) / 4


def test_the_history_has_each_step_and_the_start_stays(three):
    first = three.set_canary("m", "latest", 0).canary
    assert three.set_canary("m", 3, 0.25).canary.since == first.since
    three.set_canary("m", 1, 0.5)
    three.end_canary("m")
    assert changes(Registry(three.settings).state("m")) == [
        ("canary", 3, 0), ("canary", 3, 0.25), ("end_canary", 3, None), ("canary", 1, 0.5), ("end_canary", 1, None),
    ]  # fmt: skip
    with pytest.raises(NotFound, match="has no canary"):
        three.end_canary("m")


def test_any_change_of_the_live_version_ends_it_and_nothing_else_does(three, model):
    three.set_canary("m", 3, 0.5)
    three.publish("m", model(1))
    three.publish("m", model(7), promote=True)  # held back
    assert three.set_alias("m", "staging", 4).canary.version == 3
    for change in (
        partial(three.set_alias, "m", "live", 4),
        partial(three.publish, "m", model(1), promote=True),
        partial(three.set_alias, "m", "live", 3),
    ):
        three.set_canary("m", 3, 0.5)
        change()
        assert three.state("m").canary is None and changes(three.state("m"))[-2] == ("end_canary", 3, None)
    three.set_canary("m", 2, 0.5)
    assert three.delete_alias("m", "live").canary is None
    with pytest.raises(Conflict, match="no live version"):
        three.set_canary("m", 2, 0.5)


@pytest.mark.parametrize(("share", "live"), [(0.1, 2), (0, 1)])
def test_a_rollback_undoes_the_last_change_that_callers_saw(three, share, live):
    three.set_canary("m", 3, share)
    state = three.rollback("m")
    assert (state.canary, state.aliases["live"]) == (None, live)


def test_it_passes_the_checks_of_a_promotion_each_time_it_reaches_more_callers(three, model):
    three.publish("m", model(7))
    with pytest.raises(Conflict, match=r"its labels are -1, 7.*make it the canary with force"):
        three.set_canary("m", 4, 0)
    three.set_canary("m", 4, 0.2, force=True)
    assert three.set_canary("m", 4, 0.1).canary.share == 0.1
    with pytest.raises(Conflict, match="would break"):
        three.set_canary("m", 4, 0.2)
    damage(three, 3)
    with pytest.raises(Damaged):
        three.set_canary("m", 3, 0.1, force=True)


def test_what_cannot_be_a_canary_is_refused(three):
    with pytest.raises(Conflict, match="live already"):
        three.set_canary("m", 2, 0.1)
    with pytest.raises(NotFound):
        three.set_canary("m", 9, 0.1)
    for share in (-0.1, 10, float("nan")):
        with pytest.raises(Invalid, match=r"from 0 .* to 1"):
            three.set_canary("m", 3, share)
    assert changes(three.state("m")) == []


def test_its_version_cannot_be_deleted_but_its_model_can(three, model):
    three.set_canary("m", 3, 0)
    with pytest.raises(Conflict, match="end the canary first"):
        three.delete_version("m", 3)
    three.delete_model("m")
    three.publish("m", model(1))
    assert three.state("m").canary is None


def damage(registry, version):
    Path(registry.settings.models, "m/files", registry.state("m").versions[version].file).write_bytes(b"x")


def to_canary(state):
    return str(state.canary.version)


def test_only_a_scoring_request_for_live_is_routed(three):
    three.set_canary("m", 3, 1)
    three.set_alias("m", "staging", 2)
    cache = ModelCache(three)
    asked = [("live", to_canary), ("live", None), ("2", to_canary), ("staging", to_canary)]
    assert [cache.get("m", *one).version for one in asked] == [3, 2, 2, 2]


def test_live_answers_in_place_of_a_canary_that_no_longer_loads(three, caplog):
    three.set_canary("m", 3, 1)
    damage(three, 3)
    cache = ModelCache(three)
    assert cache.warm() == {}
    assert cache.get("m", "live", to_canary).version == 2
    assert "in place of the canary" in caplog.text


@pytest.mark.parametrize(("share", "held"), [(0.1, [2, 3]), (0, [2])])
def test_a_server_starts_with_a_canary_loaded_but_not_a_shadow(three, share, held):
    three.set_canary("m", 3, share)
    cache = ModelCache(three)
    cache.warm()
    assert sorted(loaded.version for loaded in cache.held()) == held


def test_live_and_canary_do_not_evict_each_other(three):
    three.set_canary("m", 3, 0.5)
    cache = ModelCache(Registry(three.settings.model_copy(update={"cache_bytes": 1})))
    for version in (1, 2, 3):
        cache.get("m", version)
    assert sorted(loaded.version for loaded in cache.held()) == [2, 3]


def test_only_a_canarys_records_are_of_format_2(three):
    three.set_canary("m", 3, 0.5)
    three.rollback("m")
    three.rollback("m")
    records = sorted(Path(three.settings.models, "m/log").glob("*.json"))
    assert [json.loads(record.read_text())["format"] for record in records] == [1, 1, 1, 2, 2, 1]


def test_a_format_2_registry_opens_and_takes_more(tmp_path):
    """Its records follow those of the format 1 fixture."""
    for fixture in ("format1", "format2"):
        shutil.copytree(Path(__file__).with_name(fixture), tmp_path, dirs_exist_ok=True)
    registry = Registry(Settings(models=str(tmp_path), refresh_seconds=0.005))
    state = registry.state("m")
    assert (state.aliases, state.canary.version, state.canary.share) == ({"live": 2, "canary": 3}, 3, 0.25)
    assert changes(state)[-3:] == [("canary", 3, 0), ("end_canary", 3, None), ("canary", 3, 0.25)]
    assert registry.rollback("m").canary is None
