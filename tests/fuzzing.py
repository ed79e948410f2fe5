"""Spoils valid inputs at random, and checks that each is either used or refused with a message of ours.

    python -m tests.fuzzing [--seconds N] [--seed N] [--first N] [TARGET ...]

A case follows from its target, the seed and its number alone, so `--first NUMBER` runs a finding again.
"""

import argparse
import faulthandler
import gzip
import io
import json
import random
import resource
import sys
import time
import traceback
import warnings
import zipfile
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

import svmcore
from svmcore.data import Limits
from svmcore.model import Model
from svmcore.model import file as modelfile
from svmcore.preprocessing import Encoder
from svmcore.readers import read_batches, read_head, read_table
from svmserve import scoring
from svmserve.errors import ServiceError
from svmserve.monitoring.drift import Comparer
from svmserve.monitoring.observation import Observation, count
from svmserve.registry import Loaded
from svmserve.scoring.parameters import Predict

LIMITS = Limits(rows=100_000, columns=2000, sparse_columns=100_000, bytes=1 << 24)
MEMORY_BYTES, SLOW_SECONDS, HUNG_SECONDS = 3 << 30, 5, 120

WORDS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#%',-.:;?@[\\]e{|}\x80\xff"),
    *b"\r\n \xef\xbb\xbf \xff\xfe NaN -inf null true 1e999 1e-999 0x1f 99999999999999999999 4294967296:1".split(b" "),
    *b'-1:1 qid:1 "" [] {} [[ \\ud800 2024-02-30 25:61 1,5 1.000,5 @data @attribute sep=; \xe2\x82\xac5'.split(),
]
VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**63, 10**30, 0.5, -1e308, 1e308, "", "a", "1", "inf", [], {}, [[]], [None]]
ROWS = [
    {
        "amount": row * 1.5 if row % 7 else None,
        "kind": "abç"[row % 3],
        "day": f"2024-0{row % 9 + 1}-1{row % 10}",
        "at": f"{row % 24:02}:30",
        "note": f"some free words, number {row}, about w{row % 5} and v{row % 4} here",
        "y": row % 3,
    }
    for row in range(30)
]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


@cache
def files():
    frame, numbers = pd.DataFrame(ROWS), np.random.default_rng(0).normal(size=(12, 3)).round(2)
    vectors = frame.assign(vector=[[row, 1.5] for row in range(30)])
    return [
        frame.to_csv(index=False).encode(),
        b"Title\n\n" + frame.to_csv(sep=";", decimal=",").encode("cp1252"),
        frame.to_csv(sep="\t", header=False).encode("utf-16"),
        frame.drop(columns="note").to_string().encode(),
        vectors.to_csv(index=False).encode(),
        vectors.to_json(orient="records", lines=True).encode(),
        json.dumps(numbers.tolist()).encode(),
        "".join(f"{row % 2} {row + 1}:0.5 {row + 9}:-2e3 # c\n" for row in range(12)).encode(),
        b"% c\n@relation r\n@attribute a numeric\n@attribute 'b c' {x,y}\n@attribute d string\n@data\n"
        + b"1.5,x,'p q'\n?,y,r\n2,x,s\n",
        written(lambda file: np.save(file, numbers)),
        written(vectors.to_parquet),
        written(lambda file: frame.to_excel(file, index=False)),
    ]


@cache
def models():
    X = np.random.default_rng(0).normal(size=(30, 3))
    sparse = [{"indices": [row, 900], "values": [1, row % 2]} for row in range(30)]
    with warnings.catch_warnings(action="ignore"):
        return [
            svmcore.train(ROWS, target="y", type="svc", probability=True, validation=False),
            svmcore.train(X, X[:, 0], kernel="0.5*rbf() + poly(degree=2)", validation=False),
            svmcore.train(X, X[:, 0] > 0, threshold="recall>=0.6"),
            svmcore.train(X, X[:, 0]),
            svmcore.train(X, type="one_class", validation=False),
            svmcore.train(sparse, [0, 1] * 15, kernel="linear", validation=False),
        ]


def spoilt_bytes(chance, content):
    content = bytearray(content)
    for _ in range(chance.choice((1, 1, 2, 4, 12))):
        at, length = (
            chance.randrange(min(len(content), chance.choice((80, 10**9))) + 1),
            chance.choice((0, 1, 1, 3, 40)),
        )
        piece = chance.choice((chance.choice(WORDS), chance.randbytes(length), b"", content[at : at + length] * 2))
        content[at : at + length] = piece * chance.choice((1, 1, 1, 1, 300))
    return bytes(content[: chance.randrange(len(content) + 1)] if chance.random() < 0.1 else content)


def spoilt_json(chance, value):
    """A copy with one part changed, dropped or doubled."""
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.05:
        return chance.choice(VALUES)
    value = value.copy()
    key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
    if (luck := chance.random()) < 0.05:
        del value[key]
    elif luck < 0.1 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = spoilt_json(chance, value[key])
    return value


def spoilt_workbook(chance, content):
    """A spoilt archive only fails its checksum, so one of its members is spoilt instead."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        chosen = chance.choice([name for name in old.namelist() if name.startswith("xl/") and "theme" not in name])
        for name in old.namelist():
            new.writestr(name, spoilt_bytes(chance, old.read(name)) if name == chosen else old.read(name))
    return file.getvalue()


def fuzz_file(chance):
    content = chance.choice(files())
    content = (spoilt_workbook if content[:2] == b"PK" and chance.random() < 0.8 else spoilt_bytes)(chance, content)
    if chance.random() < 0.1:
        content = chance.choice((bytes, lambda packed: spoilt_bytes(chance, packed)))(gzip.compress(content, mtime=0))
    with suppress(svmcore.InputError):
        read_head(content, limits=LIMITS)
    with suppress(svmcore.InputError):
        list(read_batches(content, limits=LIMITS, batch_bytes=200))
    table = read_table(content, limits=LIMITS)
    Encoder.fit(table).encode(table)


def fuzz_model(chance):
    """The file is packed again after it is spoilt, so that its checksum holds and the other checks are reached."""
    original = chance.choice(models())
    document, arrays = modelfile.unpack(original.to_bytes())
    del document["checksum"]
    if chance.random() < 0.6:
        part = chance.choice(("encoder", "machine", *sorted(document.keys() - {"format"})))
        document = document | {part: spoilt_json(chance, document[part])}
    else:
        array = arrays[name := chance.choice(sorted(arrays))].copy()
        if array.size and chance.random() < 0.7:
            array.flat[chance.randrange(array.size)] = np.array(chance.choice((-1, 0, 7, 2**30, 1e300, np.nan))).astype(
                array.dtype
            )
        else:
            array = chance.choice(
                (array.ravel()[1:], array.T.copy(), array[None], array.astype(np.float32), array.ravel()[:0])
            )
        arrays = arrays | {name: array}
    content = modelfile.pack(document, arrays)
    model = Model.from_bytes(spoilt_bytes(chance, content) if chance.random() < 0.1 else content)
    model.describe(), model.support_vectors(0, 3), Model.from_bytes(model.to_bytes())
    for row in (model.example(), original.example()):
        for use in (model.predict, model.decision_function, model.predict_proba, model.predict_interval, model.explain):
            with suppress(svmcore.InputError):
                use([row])
    body = json.dumps({"instances": [original.example()]}).encode()
    with suppress(svmcore.InputError):
        answered(scoring.RowsRequest.of(Predict(), b""), model, body)


def answered(request, model, body):
    """The answer, once its rows have been counted and compared with the model's profile."""
    request.effort(model, body)
    limits, seen = scoring.ScoringLimits(LIMITS, LIMITS, 10**6), Observation(counting=True)
    answer = scoring.answer(request, Loaded("m", 1, model), body, limits, seen)
    if seen.waiting is not None:
        count(model.profile, [seen.waiting], counts := model.profile.zeros())
        Comparer(model, counts).columns(True), Comparer(model, counts).predictions()
    return answer


def fuzz_body(chance):
    model = chance.choice(models())
    tensor = {"name": "input-0", "shape": [2, 3], "datatype": "FP64", "data": [1, 2, 3, 4, 5.5, 6]}
    columns = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]} for name, cell in ROWS[1].items()]
    inputs = chance.choice(([tensor], columns))
    keep = Predict(keep=("0",) * chance.randrange(2), rejects=chance.random() < 0.4, explain=chance.random() < 0.2)
    request, value = chance.choice((
        (scoring.RowsRequest.of(keep, b""), {"instances": [model.example()] * chance.choice((1, 3, 300))}),
        (scoring.InferRequest("m", "1"), {"inputs": inputs, "outputs": [{"name": "predict"}]}),
        (scoring.RowsRequest.of(keep, b"application/octet-stream", b"application/x-ndjson"), None),
    ))  # fmt: skip
    if value is None or chance.random() < 0.4:
        body = spoilt_bytes(chance, chance.choice(files()) if value is None else json.dumps(value).encode())
    else:
        body = json.dumps(spoilt_json(chance, value)).encode()
    for line in answered(request, model, body).body.splitlines():
        json.loads(line)


TARGETS = {"file": fuzz_file, "model": fuzz_model, "body": fuzz_body}


def is_used(target, seed, number):
    """False if the case is refused as it should be. Any other failure is raised."""
    try:
        with warnings.catch_warnings(action="ignore"):
            TARGETS[target](random.Random(f"{target} {seed} {number}"))
    except (svmcore.InputError, ServiceError):
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0)
    arguments, findings = parser.parse_args(), set()
    svmcore.warm_up(), files(), models()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    for target in arguments.targets:
        number, used, end = arguments.first, 0, time.monotonic() + arguments.seconds
        while (began := time.monotonic()) < end:
            # A crash in compiled code ends the run, and this line then names its case.
            print(f"{target} {number}", end="\r", file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
            try:
                used += is_used(target, arguments.seed, number)
                assert time.monotonic() - began < SLOW_SECONDS, "it was slow"
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a panic in a Rust library is no Exception
                frames = traceback.extract_tb(error.__traceback__)
                ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                if (place := f"{type(error).__name__} at {ours.filename}:{ours.lineno}") not in findings:
                    findings.add(place)
                    print(f"{target} {number}: {place}: {error!s:.200}", flush=True)
            number += 1
        print(f"{target}: {number - arguments.first:,} cases, of which {used:,} were used", flush=True)
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
