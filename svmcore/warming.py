"""Compile ahead of need."""

import numpy as np

from svmcore.control import Control
from svmcore.kernels import linear, rbf
from svmcore.model.profile import load_counting
from svmcore.params import Params
from svmcore.preprocessing import Encoder
from svmcore.readers import read_table
from svmcore.solver.dense_blocks import BlockStore
from svmcore.solver.gram import TiledGram
from svmcore.solver.stored import RoundedGram, StoredGram
from svmcore.svm import fit
from svmcore.training import train


def warm_up() -> None:
    """Run every compiled function once: that compiles it into the cache on disk, or loads it from there."""
    random = np.random.default_rng(0)
    wide, narrow = random.normal(size=(600, 100)), random.normal(size=(1600, 2))
    three = np.arange(60) % 3
    fit(wide[:60] * (wide[:60] > 1), three, Params("svc", rbf(0.1), probability=True)).predict(wide[:1])
    machine = fit(narrow[:60], three, Params("svc", rbf(1.0)))
    fit(narrow[:60], three, Params("svc", rbf(1.0), max_iter=1000))
    machine.predict(narrow[:1])
    machine.decision(narrow[:1])
    fit(wide, (wide[:, 0] > 0) * 1, Params("svc", rbf(0.01), cache_size=1))
    fit(np.tile(wide, 2), np.arange(600) % 2, Params("svc", rbf(0.01)))
    _store_matrices(TiledGram(wide[:20], rbf(0.01), centred=True))
    fit(narrow, np.arange(1600) % 2, Params("nu_svc", rbf(100.0), nu=0.9))
    fit(narrow, (narrow[:, 0] > 0) * 1, Params("svc", linear()))
    fit(random.normal(size=(1600, 170)), (narrow[:, 0] > 0) * 1, Params("svc", linear(), C=1e-3))
    for kernel in (rbf(1.0), linear()):
        fit(narrow[:60], three, Params("svc", kernel, loss="squared_hinge", max_vectors=9))
    train(narrow[:60], three, validation=False).explain(narrow[:1])
    load_counting()
    Encoder.fit(read_table(narrow)).encode(narrow)
    texts = [{"text": "one row of free text here"}, {"text": "and one more row of free text"}]
    for name in ("poly", "sigmoid"):
        train(texts, [0, 1], kernel=name, text="text", validation=False).explain(texts)


def _store_matrices(gram: TiledGram) -> None:
    """A fit takes these ways only on thousands of wide rows, or where float32 has stalled."""
    control, rows = Control(), gram.index
    rounded = RoundedGram(BlockStore(gram, [rows], np.int32).matrix([0], control), gram)
    rounded.block(rows, np.float32, control)
    rounded.times(rows, rows, gram.diagonal, np.float32, control)
    StoredGram(np.eye(len(rows))).block(rows, np.float64, control)
