from itertools import combinations

import numpy as np
import pytest

import svmcore
from tests.app.api.samples import FLOWERS, IRIS, PEOPLE, SPECIES, iris_model, refusal, score
from tests.svmcore.test_model import encode


def all_pages(http, model, size):
    first = http.get("/support_vectors", params={"model": model, "limit": size}).raise_for_status().json()
    pages = [first] + [
        http.get("/support_vectors", params={"model": model, "limit": size, "offset": offset}).json()
        for offset in range(size, first["total"], size)
    ]
    joined = {key: np.concatenate([page[key] for page in pages]) for key in ("vectors", "indices", "instances")}
    return first | joined | {"dual_coef": np.hstack([page["dual_coef"] for page in pages])}


def gram(kernel, A, B):
    if kernel["name"] == "rbf":
        return np.exp(-kernel["gamma"] * ((A[:, None] - B) ** 2).sum(axis=2))
    if kernel["name"] == "laplacian":
        return np.exp(-kernel["gamma"] * np.abs(A[:, None] - B).sum(axis=2))
    if kernel["name"] == "poly":
        return (kernel["gamma"] * A @ B.T + kernel["coef0"]) ** kernel["degree"]
    return A @ B.T


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (IRIS.target == 1, {}),
        (IRIS.target, {}),
        (IRIS.target, {"kernel": "poly", "coef0": 1}),
        (IRIS.target == 2, {"kernel": "linear"}),
        (1000 * FLOWERS[:, 0] * FLOWERS[:, 3] + 0.5, {}),
        (None, {"type": "one_class", "nu": 0.3}),
    ],
    ids=["binary", "three", "poly", "linear", "regression", "one_class"],
)
def test_the_pages_rebuild_the_decision_function(server, request, y, options):
    name = f"pages-{request.node.callspec.id}"
    server.upload(name, svmcore.train(FLOWERS, y, validation=False, **options))
    found = all_pages(server.http, name, 20)
    assert len(found["vectors"]) == found["total"] == sum(found["n_support"])
    np.testing.assert_allclose(found["instances"], FLOWERS[found["indices"]], atol=1e-12)

    X = FLOWERS[::5] + 0.05
    K, coef = gram(found["kernel"], encode(found["encoder"], X), found["vectors"]), found["dual_coef"]
    terms = [K * coef[0]]
    if len(found["n_support"]) > 2:
        own = np.repeat(np.arange(3), found["n_support"])
        terms = [K * (coef[j - 1] * (own == i) + coef[i] * (own == j)) for i, j in combinations(range(3), 2)]
    served = np.reshape(score(server.http, "/decision_function", name, X, shape="ovo")["scores"], (len(X), -1))
    error = np.abs(np.sum(terms, axis=2).T + found["intercept"] - served)
    assert (error <= 1e-9 + 1e-14 * np.abs(terms).sum(axis=2).T).all()
    if options.get("kernel") == "linear":
        np.testing.assert_allclose(found["coef"], coef @ found["vectors"], atol=1e-9)


def test_a_page_past_the_end_is_empty_and_a_negative_one_is_refused(http):
    page = http.get("/support_vectors?model=flowers&offset=99999999999999999999").json()
    assert (page["model"], page["version"], page["vectors"]) == ("flowers", 1, [])
    assert "offset='-1'" in refusal(http.get("/support_vectors?model=flowers&offset=-1"), 422)


def test_evaluate_compares_versions_on_the_same_rows(server):
    models = [iris_model(probability=True), iris_model(gamma=1e-4, C=0.01)]
    for model in models:
        server.upload("compared", model)
    body = {"instances": FLOWERS.tolist(), "targets": SPECIES}
    answer = server.http.post("/evaluate?model=compared&version=latest&version=live", json=body).json()
    assert [result["version"] for result in answer["results"]] == [2, 1]
    accuracies = [np.mean(model.predict(FLOWERS) == SPECIES) for model in reversed(models)]
    assert [result["metrics"]["accuracy"] for result in answer["results"]] == pytest.approx(accuracies)
    assert accuracies[0] < accuracies[1]


def test_evaluate_reads_a_file_by_the_column_trained_on(http):
    lines = ["job,buys,age"] + [f"{row['job']},{str(row['buys']).lower()},{row['age']}" for row in PEOPLE[:9]]
    file = {"file": ("new.csv", "\n".join([*lines, "cook,false,30"]))}
    metrics = http.post("/evaluate?model=people", files=file).json()["results"][0]["metrics"]
    assert (metrics["rows"], metrics["accuracy"]) == (10, 0.9)
    assert "sold" in refusal(http.post("/evaluate?model=people", files=file, data={"target": "sold"}), 422)
    assert '"C"' in refusal(http.post("/evaluate?model=people", files=file, data={"C": "1"}), 422)
