"""A version that would fail its callers goes live only by force."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import svmcore
from svmserve.errors import Conflict

RNG = np.random.default_rng(0)
COLUMNS = {"a": RNG.normal(size=60), "b": RNG.normal(size=60), "c": RNG.normal(size=60), "job": ["cook", "nurse"] * 30}
HIGH = COLUMNS["a"] > 0
LABELS = np.where(HIGH, "yes", "no").tolist()


def fitted(names="a b job", y=LABELS, columns=COLUMNS, **options):
    rows = [{name: columns[name][row] for name in names.split()} for row in range(60)]
    return svmcore.train(json.loads(json.dumps(rows)), y, **{"validation": False} | options)


def mostly_zeros(X):
    return sparse.hstack([sparse.eye_array(60, 1000), sparse.csr_array(X)], "csr")


def unnamed(width, form=np.array):
    return svmcore.train(form(np.column_stack([COLUMNS[name] for name in "abc"[:width]])), LABELS, validation=False)


@pytest.mark.parametrize(
    ("live", "new", "words"),
    [
        (fitted, lambda: fitted("a b job c"), 'needs a column .* "c"'),
        (lambda: fitted(ignore=["b"]), fitted, 'needs a column .* "b"'),
        (fitted, lambda: fitted("b a job"), "another order"),
        (fitted, lambda: fitted(columns=COLUMNS | {"job": COLUMNS["c"]}), '"job" as numeric'),
        (lambda: fitted(columns=COLUMNS | {"job": COLUMNS["c"]}), fitted, '"job" as category'),
        (fitted, lambda: fitted(columns=COLUMNS | {"job": ["x", "y"] * 30}), "none of the live version's levels"),
        (lambda: fitted("a b", None, target="b"), lambda: fitted("a c", None, target="c"), 'predicts "c"'),
        (fitted, lambda: fitted(y=np.where(HIGH, "yes", "never").tolist()), 'labels are "never", "yes"'),
        (lambda: fitted(y=HIGH.tolist()), lambda: fitted(y=(1 * HIGH).tolist()), "labels are 0, 1"),
        (fitted, lambda: fitted(y=COLUMNS["a"].tolist()), "answers numbers"),
        (lambda: fitted(probability=True), fitted, "no probabilities"),
        (
            lambda: fitted(y=COLUMNS["a"].tolist(), kernel="linear", validation=True),
            lambda: fitted(y=COLUMNS["a"].tolist(), kernel="linear"),
            "no intervals",
        ),
        (lambda: unnamed(2), lambda: unnamed(3), "takes 3 columns"),
        (lambda: fitted("a b"), lambda: unnamed(2), "no names"),
    ],
)
def test_a_breaking_version_needs_force_and_a_rollback_does_not(registry, live, new, words):
    registry.publish("m", live())
    held = registry.publish("m", new(), promote=True)
    with pytest.raises(Conflict, match=words):
        registry.set_alias("m", "live", 2)
    assert not held.live
    assert "did not go live" in held.warnings[0]
    assert registry.set_alias("m", "staging", 2).aliases == {"live": 1, "staging": 2}
    assert registry.set_alias("m", "live", 2, force=True).aliases["live"] == 2
    assert registry.rollback("m").aliases["live"] == 1


@pytest.mark.parametrize(
    ("live", "new"),
    [
        (fitted, lambda: fitted(probability=True, type="nu_svc")),
        (fitted, lambda: fitted("a job")),
        (fitted, lambda: fitted(ignore=["b"])),
        (fitted, lambda: fitted(columns=COLUMNS | {"job": ["cook", "nurse", "pilot"] * 20})),
        (lambda: unnamed(2), lambda: fitted("a b")),
        (lambda: unnamed(2, mostly_zeros), lambda: unnamed(3, mostly_zeros)),
    ],
)
def test_a_version_that_takes_what_callers_send_goes_live(registry, live, new):
    registry.publish("m", live())
    published = registry.publish("m", new(), promote=True)
    assert (published.live, published.warnings) == (True, ())


@pytest.mark.filterwarnings("ignore::svmcore.errors.FitWarning")
def test_promote_holds_back_a_version_no_better_than_its_baseline(registry):
    useless = fitted("b c", ["yes"] * 10 + ["no"] * 50, C=1e-3, validation=True)
    held = registry.publish("m", useless, promote=True)
    assert not held.live
    assert "no better than" in held.warnings[0]
    assert registry.publish("first", useless).live
    assert registry.publish("forced", useless, promote=True, force=True).live
    assert registry.set_alias("m", "live", 1).aliases == {"live": 1}


def test_promote_holds_back_a_version_whose_validation_could_not_run(registry):
    model = fitted(y=["no"] * 3 + ["yes"] * 57, probability=True, kernel="rbf", validation=True)
    held = registry.publish("m", model, promote=True)
    assert (held.live, "could not be validated" in held.warnings[0]) == (False, True)


def test_a_damaged_live_version_does_not_block_its_successor(registry, settings):
    registry.publish("m", fitted())
    next(Path(settings.models).glob("m/files/*")).write_bytes(b"cut")
    assert registry.publish("m", fitted("a c"), promote=True).live


def test_a_record_with_a_field_of_another_release_is_not_damaged(registry, settings):
    registry.publish("m", fitted())
    path = Path(settings.models, "m/log/00000001.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"warp": 9, "published": record["published"] | {"options": {"warp": 9}}}))
    assert registry.state("m").aliases == {"live": 1}
