"""The script that a scikit-learn user writes in place of `svmserve train` and `svmserve predict`.

peer_script.py LIBRARY train FILE MODEL TARGET KERNEL FOLDS
peer_script.py LIBRARY predict FILE MODEL OUTPUT [scores]
"""

import sys

import joblib
import pandas as pd


def train(library: str, file: str, model: str, target: str, kernel: str, folds: str) -> None:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.svm import SVC, LinearSVC

    if library == "sklearnex":
        from sklearnex.svm import SVC

    X = pd.read_csv(file, engine="pyarrow")
    y = X.pop(target)
    numeric = list(X.select_dtypes("number"))
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [name for name in X if name not in numeric]),
    )
    pipeline = make_pipeline(encoder, LinearSVC() if kernel == "linear" else SVC(cache_size=2000))
    if int(folds):
        from sklearn.model_selection import cross_val_score

        print(cross_val_score(pipeline, X, y, cv=int(folds)).mean())
    joblib.dump(pipeline.fit(X, y), model)


def predict(_: str, file: str, model: str, output: str, scores: str = "") -> None:
    pipeline, X = joblib.load(model), pd.read_csv(file, engine="pyarrow")
    answers = pd.DataFrame({"id": X["id"], "prediction": pipeline.predict(X)})
    if scores:
        answers["score"] = pipeline.decision_function(X)
    (answers.to_parquet if output.endswith(".parquet") else answers.to_csv)(output, index=False)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[2]](sys.argv[1], *sys.argv[3:])
