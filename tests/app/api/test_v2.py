import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.app.api.samples import FLOWERS, iris_model, naming_model, people_model


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as opened:
        yield opened


def tensor(name, array, binary):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, binary_data=binary)


def texts(array):
    return [text.decode() if isinstance(text, bytes) else text for text in array]


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("flowers") and client.is_model_ready("flowers", "1")
    assert not client.is_model_ready("flowers", "2") and not client.is_model_ready("nobody")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    flowers, people = client.get_model_metadata("flowers"), client.get_model_metadata("people", "1")
    assert (flowers["versions"], flowers["inputs"][0]["shape"]) == (["1"], [-1, 4])
    assert [tuple(output.values()) for output in flowers["outputs"]] == [
        ("predict", "BYTES", [-1]),
        ("decision_function", "FP64", [-1, 3]),
        ("predict_proba", "FP64", [-1, 3]),
    ]
    assert [(given["name"], given["datatype"]) for given in people["inputs"]] == [("age", "FP64"), ("job", "BYTES")]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_every_output_equals_the_models_own(client, binary, dtype):
    X, model = np.tile(FLOWERS, (20, 1)).astype(dtype), iris_model(probability=True)
    outputs = [triton.InferRequestedOutput(name, binary) for name in ("predict_proba", "predict", "decision_function")]
    result = client.infer("flowers", [tensor("x", X, binary)], outputs=outputs, request_id="r7")
    assert [result.get_response()[key] for key in ("id", "model_name", "model_version")] == ["r7", "flowers", "1"]
    assert texts(result.as_numpy("predict")) == model.predict(X).tolist()
    np.testing.assert_allclose(result.as_numpy("predict_proba"), model.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(result.as_numpy("decision_function"), model.decision_function(X), atol=1e-9)


def test_the_default_is_predict_from_the_live_version(server, client):
    for number in (1, 2):
        server.upload("tensors", naming_model(number))
    inputs = [tensor("x", np.array([0.0, 5.0]), True)]
    assert client.infer("tensors", inputs).as_numpy("predict").tolist() == [1, -1]
    assert client.infer("tensors", inputs, model_version="2").as_numpy("predict").tolist() == [2, -1]


@pytest.mark.parametrize("binary", [True, False])
def test_a_frame_comes_as_one_input_for_each_column(client, binary):
    inputs = [
        tensor("job", np.array([["cook"], ["pilot"]], object), binary),
        tensor("age", np.array([[30], [50]]), binary),
    ]
    result = client.infer("people", inputs, outputs=[triton.InferRequestedOutput("decision_function", binary)])
    expected = people_model().decision_function([[30, "cook"], [50, "pilot"]])
    np.testing.assert_allclose(result.as_numpy("decision_function"), expected, atol=1e-9)
    assert client.infer("people", inputs).as_numpy("predict").tolist() == [True, False]
    with pytest.raises(InferenceServerException, match="job"):
        client.infer("people", inputs[1:])


def test_nested_data_and_a_gap_are_read(http):
    rows = {"name": "x", "shape": [2, 4], "datatype": "FP32", "data": [[5.1, None, 1.4, 0.2], [6.7, 3, 5.2, 2.3]]}
    answer = http.post("/v2/models/flowers/infer", json={"inputs": [rows]}).json()
    assert answer["outputs"] == [
        {"name": "predict", "datatype": "BYTES", "shape": [2], "data": ["setosa", "virginica"]}
    ]
    assert "row 0" in answer["parameters"]["warnings"]


@pytest.mark.parametrize(
    ("changes", "extra", "word"),
    [
        ({"shape": [2, 4]}, {}, "shape"),
        ({"shape": [-1, 4]}, {}, "shape"),
        ({"shape": [2, 2], "data": [[1, 2, 3], [4]]}, {}, "nested"),
        ({"datatype": "FP128"}, {}, "FP128"),
        ({"data": [1, 2, "3", 4]}, {}, "[2]"),
        ({"data": [None] * 4}, {}, "row 0"),
        ({"parameters": {"binary_data_size": 32}}, {}, "binary_data_size"),
        ({}, {"outputs": [{"name": "label"}]}, "predict_proba"),
        ({}, {"outputs": [{"name": "predict", "parameters": {"classification": 2}}]}, "classification"),
        ({}, {"inputs": []}, "empty"),
        ({}, {"instances": []}, "instances"),
    ],
)
def test_errors_have_the_protocols_shape(http, changes, extra, word):
    rows = {"name": "x", "shape": [1, 4], "datatype": "FP64", "data": [1, 2, 3, 4]} | changes
    response = http.post("/v2/models/flowers/infer", json={"inputs": [rows]} | extra)
    assert (response.status_code, list(response.json())) == (400, ["error"])
    assert word in response.json()["error"]


def test_infinity_in_a_binary_tensor_is_refused_by_row(client):
    with pytest.raises(InferenceServerException, match="row 1"):
        client.infer("flowers", [tensor("x", np.array([[1, 2, 3, 4], [1, np.inf, 3, 4]]), True)])


def test_a_request_may_name_its_model_and_hold_nan(http):
    def infer(missing):
        data = f'{{"name": "input-0", "shape": [1, 4], "datatype": "FP64", "data": [5.1, {missing}, 1.4, 0.2]}}'
        return http.post("/v2/models/flowers/infer", content=f'{{"model_name": "flowers", "inputs": [{data}]}}')

    assert infer("NaN").json() == infer("null").json()
    assert infer("NaN").json()["outputs"][0]["data"] == ["setosa"]
    assert "infinite" in infer("Infinity").json()["error"]
