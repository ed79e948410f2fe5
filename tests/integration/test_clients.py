"""Other people's clients, each in an environment of its own under CLIENTS: `make test-clients`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.app.api.samples import iris_model, people_model
from tests.app.api.varied_models import varied
from tests.servers import serve

CLIENTS = Path(os.environ.get("CLIENTS", ".venv-clients")).absolute()

KSERVE = """
import asyncio, json, sys, numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url):
    client, found = InferenceRESTClient(RESTConfig(protocol="v2")), []
    found += [await client.is_server_live(url), await client.is_server_ready(url)]
    found.append(await client.is_model_ready(url, "flowers"))
    rows = np.array([[5.1, np.nan, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]])
    for binary in (False, True):
        tensor = InferInput("input-0", [2, 4], "FP64")
        tensor.set_data_from_numpy(rows, binary_data=binary)
        answer = await client.infer(url, InferRequest("flowers", [tensor]), model_name="flowers")
        found.append([label if isinstance(label, str) else label.decode() for label in answer.outputs[0].as_numpy()])
    print(json.dumps(found))

asyncio.run(main(sys.argv[1]))
"""
# MLServer has no client class: its documented way is its codecs and types over any HTTP library.
MLSERVER = """
import json, sys, urllib.request, numpy as np, pandas as pd
from mlserver.codecs import NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.types import InferenceResponse, MetadataModelResponse, RequestOutput

def send(path, request=None):
    body = request and request.model_dump_json().encode()
    return urllib.request.urlopen(f"{sys.argv[1]}/v2/models/{path}", body).read()

def infer(model, request):
    return InferenceResponse.model_validate_json(send(f"{model}/infer", request)).outputs

request = NumpyRequestCodec.encode_request(np.array([[5.1, np.nan, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]))
request.outputs = [RequestOutput(name="predict"), RequestOutput(name="predict_proba")]
labels, probabilities = infer("flowers", request)
people = pd.DataFrame({"job": pd.Series(["cook", "pilot"], dtype=object), "age": [30, 40]})
frame = PandasCodec.encode_request(people, use_bytes=False)
print(json.dumps([
    MetadataModelResponse.model_validate_json(send("flowers")).inputs[0].shape,
    StringCodec.decode_output(labels),
    NumpyCodec.decode_output(probabilities).argmax(axis=1).tolist(),
    NumpyCodec.decode_output(infer("people", frame)[0]).tolist(),
]))
"""
GENERATED = """
import json, sys
from generated import Client
from generated.api.models import get_version, list_models, set_alias
from generated.api.scoring import predict
from generated.api.training import train
from generated.models import AliasTarget, Instances, Training

client = Client(sys.argv[1], raise_on_unexpected_status=True)
rows = {"instances": [[0], [1], [5], [6]], "targets": ["low", "low", "high", "high"], "kernel": "linear"}
jobs = [train.sync(client=client, model="made", wait=120, body=Training.from_dict(rows | {"C": C})) for C in (2, "inf")]
print(json.dumps([
    [get_version.sync("made", str(job.version), client=client).report.parameters.to_dict()["C"] for job in jobs],
    set_alias.sync("made", "live", client=client, body=AliasTarget(2)).aliases.to_dict(),
    predict.sync(client=client, model="made", body=Instances([[0.5], [5.5]])).predictions,
    [model.name for model in list_models.sync(client=client).models],
]))
"""
TYPED = """
import json, sys
from churn import AuthenticatedClient
from churn.api.scoring import predict
from churn.models import Instances, Label, PlanLevel, Predictions, Row

row = Row(
    plan=PlanLevel.PRO, zip_="00501", months=12, bill=40.5, paperless=True, joined="2023-05-01",
    called="09:30:00", vector=[0.1, 0.2, 0.3],
)
client = AuthenticatedClient(sys.argv[1], token="any")
answer = predict.sync(client=client, body=Instances([row]), scores=True, x_routing_key="C1002")
assert isinstance(answer, Predictions) and isinstance(answer.predictions[0], Label)
print(json.dumps([row.to_dict(), answer.predictions, answer.scores]))
"""
MISTAKES = {"months=12": 'months="12"', "PlanLevel.PRO": "PlanLevel.GOLD", "bill=40.5, ": ""}
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Predict {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0] + "/predict?model=flowers"))
            .POST(HttpRequest.BodyPublishers.ofString("[[5.1, 3.5, 1.4, 0.2]]")).build();
        System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("clients")) as running:
        running.upload("flowers", iris_model(probability=True))
        running.upload("people", people_model())
        running.upload("churn", varied()["churn"][0])
        yield running


def run(server, *command):
    variables = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    done = subprocess.run(command, cwd=server.folder, env=variables, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr * ("generate" in command)


def script(server, client, text):
    return json.loads(run(server, CLIENTS / client / "bin/python", "-c", text, server.url).splitlines()[-1])


def test_kserve(server):
    assert script(server, "kserve", KSERVE) == [True] * 3 + [["setosa", "virginica"]] * 2


def test_mlserver(server):
    assert script(server, "mlserver", MLSERVER) == [[-1, 4], ["setosa", "virginica"], [0, 2], [True, False]]


def generate(server, package, document):
    (server.folder / "config.yaml").write_text("post_hooks: []")
    options = ["--meta=none", f"--output-path={package}", "--config=config.yaml", f"--url={server.url}{document}"]
    said = run(server, CLIENTS / "openapi-python-client/bin/openapi-python-client", "generate", *options)
    # The generator knows only JSON, forms and bytes, and says so of the other bodies. It must lose no schema or route.
    assert not re.search("Unable to (parse|process) schema|Endpoint will not be generated|Cannot parse", said), said


def test_a_client_generated_from_the_openapi_document(server):
    generate(server, "generated", "/openapi.json")
    found = script(server, "openapi-python-client", GENERATED)
    assert found == [[2, "inf"], {"live": 2}, ["low", "high"], ["churn", "flowers", "made", "people"]]


def test_a_client_generated_from_a_models_own_document_is_typed_and_scores(server):
    generate(server, "churn", "/models/churn/openapi.json")
    row, labels, scores = script(server, "openapi-python-client", TYPED)
    model = varied()["churn"][0]
    assert labels == model.predict([row]).tolist()
    assert scores == pytest.approx(model.decision_function([row]).tolist())

    programs = {"right.py": TYPED} | {f"wrong{n}.py": TYPED.replace(*pair) for n, pair in enumerate(MISTAKES.items())}
    for name, text in programs.items():
        (server.folder / name).write_text(text)
    python = CLIENTS / "openapi-python-client/bin/python"
    command = [sys.executable, "-m", "mypy", f"--python-executable={python}", "--follow-imports=silent", *programs]
    said = subprocess.run(command, cwd=server.folder, capture_output=True, text=True, timeout=150).stdout
    assert set(re.findall(r"^(\S+):\d+: error", said, re.MULTILINE)) == programs.keys() - {"right.py"}, said


@pytest.mark.skipif(not shutil.which("javac"), reason="no JDK is installed")
def test_javas_standard_client(server):
    (server.folder / "Predict.java").write_text(JAVA)
    assert json.loads(run(server, "java", "Predict.java", server.url))["predictions"] == ["setosa"]
