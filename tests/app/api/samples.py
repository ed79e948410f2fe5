"""Small models, and the checks that the HTTP tests share."""

import io
import json
from functools import cache

import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from sklearn.datasets import load_iris

import svmcore

IRIS = load_iris()
FLOWERS, SPECIES = IRIS.data, IRIS.target_names[IRIS.target].tolist()
PEOPLE = [
    {"age": 20 + 7 * row % 41, "job": job, "buys": job == "cook"}
    for row, job in enumerate(["cook", "pilot", "nurse"] * 20)
]


@cache
def iris_model(**options):
    return svmcore.train(FLOWERS, SPECIES, validation=False, **options)


@cache
def people_model():
    return svmcore.train(PEOPLE, target="buys", validation=False)


@cache
def naming_model(number):
    """It answers its own number for the row [0], so an answer shows which model gave it."""
    return svmcore.train([[0.0], [0.5], [5.0], [5.5]], [number, number, -1, -1], kernel="linear", validation=False)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def score(http, route, model, rows, **query):
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    response = http.post(route, params={"model": model, **query}, json={"instances": rows})
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response, status):
    """The detail of a well-formed problem with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["request_id"] == response.headers["x-request-id"]
    return problem["detail"]


def metric(http, name, **labels):
    """The sum of the samples that have this name and these labels."""
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def log_lines(server):
    return [json.loads(line) for line in server.log.read_text().split("\n")[:-1]]
