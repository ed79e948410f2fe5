import numpy as np
import pytest

from svmcore import SVC
from svmcore.splitting import Splitter


def test_folds_share_out_every_class_and_range():
    y = np.repeat([0, 1, 2], [80, 10, 1])
    for train, test in Splitter().folds(91, y, 3):
        assert np.bincount(y[test]).tolist() == [16, 2]
        assert sorted([*train, *test]) == list(range(91))
    for _, test in Splitter().folds(50, np.arange(50.0), 3):
        assert (test // 5).tolist() == list(range(10))


@pytest.mark.parametrize("seed", range(30))
def test_no_fold_of_any_subset_parts_a_group_or_looks_ahead(seed):
    rng = np.random.default_rng(seed)
    times = rng.integers(40, size=400) * 1.0 if seed % 3 else None
    brief = times is not None and seed % 2
    groups = (times + rng.integers(2, size=400)).astype(int) if brief else rng.integers(60, size=400)
    y = [rng.integers(3, size=400), rng.normal(size=400), None][seed // 10]
    splitter, rows = Splitter(groups, times), np.arange(400)
    for _ in range(2):
        target = None if y is None else y[rows]
        folds, holdout = splitter.folds(len(rows), target, seed), splitter.holdout(len(rows), target, seed)
        assert len(folds) == 5
        assert sum(len(fold.test) for fold in holdout) == pytest.approx(len(rows) / 5, rel=0.4)
        for train, test in folds + holdout:
            assert not set(groups[rows[train]]) & set(groups[rows[test]])
            assert times is None or times[rows[train]].max() < times[rows[test]].min()
        splitter, rows = splitter.take(holdout[0].train), rows[holdout[0].train]


def test_few_groups_or_times_give_few_folds():
    assert len(Splitter(np.arange(30) % 3).folds(30, np.arange(30) % 2, 0)) == 3
    assert Splitter(np.zeros(30, int)).folds(30, None, 0) == Splitter(times=np.zeros(30)).folds(30, None, 0) == []


def test_calibration_scores_a_class_that_only_the_earliest_rows_have():
    y = np.repeat([0, 1, 2], [10, 45, 45])
    times = np.r_[np.arange(10.0), 10 + np.arange(90) % 45]
    folds = Splitter(times=times).calibration_folds(y, np.ones(100), np.arange(100), 0)
    assert sum(held for _, held in folds).tolist() == [1] * 100


def test_copies_of_noise_do_not_make_an_estimator_sure():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 10)), rng.integers(2, size=200)
    model = SVC(C=100, probability=True).fit(X.repeat(3, axis=0), y.repeat(3))
    assert np.abs(model.predict_proba(rng.normal(size=(200, 10))) - 0.5).mean() < 0.1
