import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

import svmcore
from svmcore.errors import ModelFileError
from svmcore.interchange import import_model

pytestmark = pytest.mark.filterwarnings("ignore:.*probability.*deprecated:FutureWarning")


@pytest.fixture
def carried(tmp_path):
    def carry(estimator):
        joblib.dump(estimator, tmp_path / "model.joblib", compress=3)
        return import_model(tmp_path / "model.joblib")

    return carry


def numbers(seed, k=4):
    rng = np.random.default_rng(seed)
    return rng.normal(2, 1, size=(200, 4)), rng.integers(k, size=200)


def people(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "job": rng.choice(["cook", "vet", "nurse", "spy", "poet"], 200, p=[0.4, 0.3, 0.24, 0.03, 0.03]),
            "age": rng.uniform(20, 70, 200),
            "note": "unused",
            "zone": rng.integers(1, 4, 200),
            "pay": rng.lognormal(10, 1, 200),
        }
    )
    y = np.where((frame.age > 45) ^ (frame.job == "vet"), "yes", "no")
    frame.loc[::7, "age"] = np.nan
    frame.loc[::11, "job"] = np.nan
    return frame, y


def assert_same(model, estimator, X):
    scores = getattr(estimator, "decision_function", estimator.predict)(X)
    assert model.score(X, "decision_function").values == pytest.approx(scores, abs=1e-9)
    assert model.score(X).predictions() == pytest.approx(estimator.predict(X).tolist(), abs=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        svm.SVC(),
        svm.SVC(break_ties=True, C=10, class_weight="balanced"),
        svm.NuSVC(nu=0.7, gamma=2),
        svm.SVC(kernel="poly", degree=2, coef0=1),
        svm.SVR(kernel="sigmoid", gamma=0.01),
        svm.NuSVR(kernel="linear"),
        svm.OneClassSVM(),
        make_pipeline(StandardScaler(), svmcore.SVC(kernel="laplacian", probability=True)),
        make_pipeline(StandardScaler(), MinMaxScaler((-1, 2)), "passthrough", svm.SVC()),
        make_pipeline(RobustScaler(), make_pipeline(MaxAbsScaler(), svm.SVR())),
        GridSearchCV(make_pipeline(StandardScaler(with_std=False), svm.SVC()), {"svc__C": [1, 9]}, cv=2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("k", [2, 4])
def test_an_import_gives_the_originals_scores_and_labels(estimator, k, carried):
    assert_same(carried(estimator.fit(*numbers(0, k))), estimator, numbers(1)[0])


def test_the_label_rule_is_kept_where_votes_tie(carried):
    X, y, tie = [[0, 0], [4, 0], [1, 3], [5, 4]], [0, 1, 2, 2], [[1.9, 1.3]]
    for break_ties, label in [(False, 0), (True, 2)]:
        assert carried(svm.SVC(kernel="linear", C=100, break_ties=break_ties).fit(X, y)).predict(tie) == [label]


@pytest.mark.parametrize("k", [2, 4])
def test_probabilities_are_kept_and_labels_stay_those_of_the_margin(k, carried):
    estimator, X = svm.SVC(probability=True, random_state=0).fit(*numbers(0, k)), numbers(1)[0]
    model = carried(estimator)
    assert (estimator.predict(X) != estimator.predict_proba(X).argmax(axis=1)).any()
    assert_same(model, estimator, X)
    assert model.predict_proba(X) == pytest.approx(estimator.predict_proba(X), abs=6e-3)
    assert model.evaluate(X, estimator.predict(X)).accuracy == 1


def test_a_sparse_model_stays_sparse(carried):
    X = scipy.sparse.random(200, 3000, 0.01, "csr", random_state=0) * 9
    estimator = make_pipeline(MaxAbsScaler(), svm.SVC()).fit(X[:150], np.arange(150) % 3)
    model = carried(estimator)
    assert scipy.sparse.issparse(model.machine.vectors)
    assert_same(model, estimator, X)


def imputed(*steps, **options):
    return make_pipeline(SimpleImputer(**options), *steps)


@pytest.mark.parametrize(
    "columns",
    [
        make_column_transformer(
            (imputed(StandardScaler(), strategy="median"), ["age", "pay"]),
            (imputed(OneHotEncoder(handle_unknown="ignore"), strategy="most_frequent"), ["job"]),
        ),
        make_column_transformer(
            (OneHotEncoder(drop="first"), ["zone", "job"]),
            (make_pipeline(MinMaxScaler(), SimpleImputer(strategy="constant", fill_value=-1)), [1, 4]),
            sparse_threshold=1,
        ),
        ColumnTransformer(
            [
                ("rare", OneHotEncoder(min_frequency=15, drop="if_binary"), ["job"]),
                ("numbers", imputed(RobustScaler()), make_column_selector(dtype_include=float)),
                ("note", "drop", ["note"]),
            ],
            remainder="passthrough",
            transformer_weights={"numbers": 0.5},
        ),
    ],
    ids=["imputed", "dropped", "pooled"],
)
def test_a_column_transformer_is_carried_over(columns, carried):
    estimator, frame = make_pipeline(columns, svm.SVC()).fit(*people(0)), people(1)[0]
    model = carried(estimator)
    assert_same(model, estimator, frame)
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert model.score(rows, "decision_function").values == pytest.approx(estimator.decision_function(frame), abs=1e-9)
    assert "note" in model.report.left_out


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("centred", [True, False])
def test_a_scaler_after_one_hot_columns(kernel, centred, carried):
    columns = make_column_transformer((OneHotEncoder(sparse_output=False), ["job", "zone"]), ("passthrough", ["pay"]))
    estimator = make_pipeline(columns, StandardScaler(with_mean=centred), svm.SVC(kernel=kernel)).fit(*people(0))
    if centred and kernel == "poly":
        with pytest.raises(ModelFileError, match=r"centres one-hot columns.*poly"):
            carried(estimator)
    else:
        assert_same(carried(estimator), estimator, people(1)[0])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (make_pipeline(PCA(2), svm.SVC()), "step PCA"),
        (make_pipeline(MinMaxScaler(clip=True), svm.SVC()), "clip=True"),
        (make_pipeline(SimpleImputer(add_indicator=True), svm.SVC()), "add_indicator"),
        (make_pipeline(SimpleImputer(missing_values=-1), svm.SVC()), "missing_values=-1"),
        (svmcore.SVC(kernel=np.inner), "callable"),
        (svm.LinearSVC(), "LinearSVC"),
        (svm.SVC(kernel=np.inner), "a Python function"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_carried_over_is_refused_by_name(estimator, message, carried):
    with pytest.raises(ModelFileError, match=message):
        carried(estimator.fit(*numbers(0)))


def test_other_files(carried, tmp_path):
    for thing, message in [(svm.SVC(), "never fitted"), ({"a": 1}, "dict")]:
        with pytest.raises(ModelFileError, match=message):
            carried(thing)
    (path := tmp_path / "data.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ModelFileError, match=r"data\.csv is not an svmserve or LIBSVM model"):
        import_model(path)
    ours = svmcore.train(*numbers(0))
    ours.save(path)
    assert import_model(path).to_bytes() == ours.to_bytes()


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_boolean_columns_are_the_zeros_and_ones_that_the_original_saw(carried, steps):
    frame, y = people(0)
    frame = pd.get_dummies(frame[["job", "zone"]])
    pipeline = make_pipeline(*steps, svm.SVC()).fit(frame, y)
    model = carried(pipeline)
    assert_same(model, pipeline, frame)
    for rows in (frame.to_dict("records"), frame.to_csv(index=False).encode()):
        assert model.decision_function(rows) == pytest.approx(pipeline.decision_function(frame))
    with pytest.raises(ValueError, match='"zone": expected a number'):
        model.score(frame.assign(zone=True))


def test_none_that_an_imputer_let_through_keeps_its_own_output(carried):
    frame = pd.DataFrame({"job": ["cook", "vet", None] * 10, "town": ["a", "b"] * 15}, dtype=object)

    def fitted(imputer):
        return make_pipeline(imputer, OneHotEncoder(), svm.SVC()).fit(frame, [0, 0, 1] * 10)

    pipeline = fitted(SimpleImputer(strategy="constant", fill_value="unknown"))
    assert_same(carried(pipeline), pipeline, frame)
    with pytest.raises(ModelFileError, match="None stays a category"):
        carried(fitted(SimpleImputer(strategy="constant", fill_value="cook")))


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("inside", [True, False], ids=["around a pipeline", "at a pipeline's end"])
def test_a_calibrated_classifier_keeps_its_probabilities_and_labels(carried, k, inside):
    X, y = numbers(0, k)
    X[:, 0] += y
    steps = [StandardScaler(), svm.SVC(class_weight="balanced")]
    calibrated = CalibratedClassifierCV(make_pipeline(*steps) if inside else steps[1], ensemble=False)
    estimator = (calibrated if inside else make_pipeline(steps[0], calibrated)).fit(X, y)
    model, rows = carried(estimator), numbers(1)[0]
    np.testing.assert_allclose(model.predict_proba(rows), estimator.predict_proba(rows), atol=1e-9)
    assert model.predict(rows).tolist() == estimator.predict(rows).tolist()


@pytest.mark.parametrize("options", [{"ensemble": True}, {"ensemble": False, "method": "isotonic"}])
def test_a_calibration_that_is_not_one_sigmoid_a_class_is_refused(carried, options):
    with pytest.raises(ModelFileError, match='ensemble=False and method="sigmoid"'):
        carried(CalibratedClassifierCV(svm.SVC(), **options).fit(*numbers(0)))
