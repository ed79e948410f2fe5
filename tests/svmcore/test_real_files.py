"""With only the target named, train() does as well as a pipeline that was built for each file by reading it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from svmcore import train

TRAINING_ROWS = 5000


@dataclass
class File:
    name: str
    target: str | int
    reading: dict
    useless: tuple = ()
    splits: int = 1
    """Small files are split several times, since one row of a small test set is most of a point."""


FILES = [
    File("penguins.csv", "species", {}, splits=5),
    File("titanic.csv", "Survived", {}, ("PassengerId", "Name", "Ticket", "Cabin"), splits=5),
    File("Telco-Customer-Churn.csv", "Churn", {"na_values": " "}, ("customerID",)),
    File("bank-additional.csv", "y", {"sep": ";"}),
    File("adult.data", 14, {"header": None, "skipinitialspace": True, "na_values": "?"}),
    File("winequality-red.csv", "quality", {"sep": ";"}, splits=3),
    File("housing.csv", "median_house_value", {}),
    File("sms.tsv", 0, {"sep": "\t", "header": None, "quoting": 3}),
]


def pipeline_for(file, X):
    if file.name == "sms.tsv":
        return make_pipeline(ColumnTransformer([("text", TfidfVectorizer(sublinear_tf=True), "1")]), svm.SVC())
    numbers = list(X.select_dtypes("number"))
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
            ("categories", one_hot, [name for name in X if name not in numbers]),
        ]
    )
    regressor = TransformedTargetRegressor(svm.SVR(), transformer=StandardScaler())
    return make_pipeline(columns, regressor if file.name == "housing.csv" else svm.SVC())


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_defaults_are_within_a_point_of_a_careful_pipeline(file, data, tmp_path):
    frame = pd.read_csv(data / file.name, **file.reading)
    X, y = frame.drop(columns=[file.target, *file.useless]).rename(columns=str), frame[file.target]
    lines = [line for line in (data / file.name).read_bytes().splitlines(keepends=True) if line.strip()]
    head, lines = lines[: -len(frame)], [line.rstrip(b"\r\n") + b"\n" for line in lines[-len(frame) :]]
    options = {"header": False} if file.name == "sms.tsv" else {}
    ours, theirs = [], []
    for seed in range(file.splits):
        order = np.random.default_rng(seed).permutation(len(frame))
        cut = min(TRAINING_ROWS, len(frame) * 7 // 10)
        fitted, scored = np.sort(order[:cut]), order[cut : 2 * cut]
        for part, rows in (("train", fitted), ("test", scored)):
            (tmp_path / f"{part}-{file.name}").write_bytes(b"".join([*head, *(lines[row] for row in rows)]))
        model = train(tmp_path / f"train-{file.name}", target=file.target, **options)
        found = model.evaluate(tmp_path / f"test-{file.name}")
        assert (model.report.rows, found.rows) == (len(fitted), len(scored))
        ours.append(found.accuracy or found.r2)
        theirs.append(pipeline_for(file, X).fit(X.iloc[fitted], y[fitted]).score(X.iloc[scored], y[scored]))
    assert np.mean(ours) >= np.mean(theirs) - 0.01


def test_the_model_of_adult_data_scores_adult_test_as_it_is(data):
    model = train(data / "adult.data", target=14, validation=False)
    lines = (data / "adult.test").read_text().splitlines()
    truth = np.array([line.rsplit(", ", 1)[1].rstrip(".") for line in lines if "," in line])
    right = (np.array(model.score(data / "adult.test").predictions()) == truth).mean()
    assert right > 0.85
    assert model.evaluate(data / "adult.test").accuracy == pytest.approx(right)
