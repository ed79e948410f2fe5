"""FastAPI in front of pickled scikit-learn models, or ONNX files, in the working directory.

It is the usual way at its best: async routes, uvloop and httptools, no access log, no metrics, no response model.
"""

import io
import sys
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel


class Onnx:
    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options)

    def predict(self, X: Any) -> Any:
        return self._session.run(["label"], {"X": X.astype(np.float32)})[0]


class Matrix(BaseModel):
    instances: list[list[float]]


class Records(BaseModel):
    instances: list[dict[str, Any]]


class Tensor(BaseModel):
    name: str
    shape: list[int]
    datatype: str
    data: list[float]


class Inference(BaseModel):
    inputs: list[Tensor]


app = FastAPI()
models: dict[str, Any] = {}


@app.post("/predict")
async def predict(body: Matrix, model: str) -> JSONResponse:
    return JSONResponse({"predictions": models[model].predict(np.array(body.instances)).tolist()})


@app.post("/decision_function")
async def decision_function(body: Matrix, model: str) -> JSONResponse:
    return JSONResponse({"scores": models[model].decision_function(np.array(body.instances)).tolist()})


@app.post("/predict_proba")
async def predict_proba(body: Matrix, model: str) -> JSONResponse:
    probabilities = models[model].predict_proba(np.array(body.instances))
    labels = models[model].classes_[probabilities.argmax(axis=1)]
    return JSONResponse({"probabilities": probabilities.tolist(), "predictions": labels.tolist()})


@app.post("/named")
async def named(body: Records, model: str) -> JSONResponse:
    import pandas

    return JSONResponse({"predictions": models[model].predict(pandas.DataFrame(body.instances)).tolist()})


@app.post("/csv")
async def csv(request: Request, model: str) -> JSONResponse:
    import pandas

    X = pandas.read_csv(io.BytesIO(await request.body()), header=None).to_numpy()
    return JSONResponse({"predictions": models[model].predict(X).tolist()})


@app.post("/npy")
async def npy(request: Request, model: str) -> JSONResponse:
    return JSONResponse({"predictions": models[model].predict(np.load(io.BytesIO(await request.body()))).tolist()})


@app.post("/v2/models/{model}/infer")
async def infer(body: Inference, model: str) -> JSONResponse:
    labels = models[model].predict(np.reshape(body.inputs[0].data, body.inputs[0].shape))
    output = {"name": "predict", "datatype": "INT64", "shape": labels.shape, "data": labels.tolist()}
    return JSONResponse({"model_name": model, "outputs": [output]})


@app.get("/ready")
async def ready() -> bool:
    return True


if __name__ == "__main__":
    models |= {path.stem: Onnx(path) for path in Path().glob("*.onnx")}
    for path in Path().glob("*.joblib"):
        import joblib

        models[path.stem] = joblib.load(path)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, log_level="warning")
