"""CatBoost and LightGBM at their defaults, each told which columns are categories. Their results are kept on disk."""

import json
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.tables import CACHE


@dataclass(frozen=True)
class Result:
    """`error` is the misclassified share, or the RMSE over the target's deviation. Two classes have an `auc`."""

    error: float
    auc: float | None
    seconds: float

    @classmethod
    def of(cls, svm_type: str, truth: Any, predicted: Any, scores: Any, seconds: float) -> "Result":
        if svm_type == "svr":
            return cls(float(np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()), None, seconds)
        auc = None if scores is None else float(roc_auc_score(truth, scores))
        return cls(float(np.mean(predicted != truth)), auc, seconds)


def boosted(peer: str, svm_type: str, split: tuple[Any, ...], threads: int = -1) -> Result:
    import catboost
    import lightgbm

    X, y, X_test, y_test = split
    regression, both = svm_type == "svr", pd.concat([X, X_test])
    categories = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    if peer == "catboost":
        both[categories] = both[categories].fillna("").astype(str)
        learner = catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier
        model = learner(cat_features=categories, verbose=0, allow_writing_files=False, thread_count=threads)
    else:
        both[categories] = both[categories].astype("category")
        model = (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(verbose=-1, n_jobs=threads)
    X, X_test = both[: len(X)], both[len(X) :]
    started = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - started
    scores = model.predict_proba(X_test)[:, 1] if not regression and len(model.classes_) == 2 else None
    return Result.of(svm_type, y_test, model.predict(X_test).ravel(), scores, seconds)


def remembered(peer: str, key: str, svm_type: str, split: tuple[Any, ...], threads: int = -1) -> Result:
    """For errors only: the seconds are those of whichever run came first."""
    path = CACHE / f"{peer}-{version(peer)}-{key}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(boosted(peer, svm_type, split, threads))))
    return Result(**json.loads(path.read_text()))
