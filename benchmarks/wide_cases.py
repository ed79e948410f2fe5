"""Problems of 300 to 20,000 dense columns. The embeddings' model is downloaded on first use."""

from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize, scale

from benchmarks.cases import Case, libsvm, synthetic
from benchmarks.tables import CACHE
from benchmarks.timing import DATA

ENCODER = "Xenova/all-MiniLM-L6-v2"  # Sentence Transformers' model (Apache 2.0), exported to ONNX


def kept(name: str, make: Any) -> Any:
    """`make()`, which is slow, saved for the next run."""
    path = CACHE / f"{name}.npz"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, *make())
    return tuple(np.load(path).values())


def sms_embeddings() -> Any:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    lines = (DATA / "sms.tsv").read_text(encoding="utf-8").splitlines()
    labels, texts = zip(*sorted((line.split("\t", 1) for line in lines), key=lambda row: len(row[1])), strict=True)
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, parts = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"), options), []
    for start in range(0, len(texts), 64):
        tokens = [encode(text).ids for text in texts[start : start + 64]]
        ids = np.array([one + [0] * (max(map(len, tokens)) - len(one)) for one in tokens])
        mask = (ids > 0).astype(np.int64)
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        parts.append((states * mask[:, :, None]).sum(axis=1))
    order = np.random.default_rng(0).permutation(len(texts))
    return normalize(np.vstack(parts).astype(float))[order], (np.array(labels) == "spam")[order] * 1


def news_topics() -> Any:
    """The first eight newsgroups, by latent semantic analysis."""
    X, y = libsvm("news20_tfidf.libsvm.gz", dense=False)
    rows = np.random.default_rng(0).permutation(np.isin(y, np.unique(y)[:8]).nonzero()[0])
    return normalize(TruncatedSVD(300, n_iter=1, random_state=0).fit_transform(X[rows])), y[rows]


def unit_rows(rows: int, columns: int, classes: int = 2) -> Any:
    """Noisy clusters on the unit sphere, with most of their variance in a few directions, as embeddings have."""
    random = np.random.default_rng(0)
    y, spread = random.integers(classes, size=rows), np.arange(1, columns + 1) ** -0.4
    centres = random.normal(size=(classes, columns)) * 2 / np.sqrt(columns)
    return normalize((random.normal(size=(rows, columns)) + centres[y]) * spread), y


def indicators(rows: int, fields: int, levels: int) -> Any:
    """Categories of uneven frequency, one-hot and then standardised."""
    random, shares = np.random.default_rng(0), 1 / np.arange(1, levels + 1)
    codes = random.choice(levels, (rows, fields), p=shares / shares.sum())
    X = np.eye(levels)[codes].reshape(rows, -1)
    return scale(X), (X @ random.normal(size=X.shape[1]) + 2 * random.normal(size=rows) > 0) * 1


WIDE = {
    "sms-embeddings": Case(lambda: kept("sms", sms_embeddings), {"C": 4, "gamma": 1}),
    "news-topics": Case(lambda: kept("topics", news_topics), {"C": 4, "gamma": 1}),
    "unit-512": Case(lambda: unit_rows(12_000, 512), {"C": 4, "gamma": 1}),
    "unit-768": Case(lambda: unit_rows(10_000, 768, 10), {"C": 4, "gamma": 1}),
    "unit-20000": Case(lambda: unit_rows(2000, 20_000), {"C": 4, "gamma": 1}),
    "genes": Case(lambda: synthetic(1000, 4000, 5), {"C": 4, "gamma": 1 / 4000}),
    "indicators": Case(lambda: indicators(12_000, 12, 40), {"C": 1, "gamma": 1 / 480}),
    # None of the solver's constants was chosen on the rest.
    "mixed-512": Case(lambda: synthetic(16_000, 512), {"C": 4, "gamma": 1 / 512}),
    "unit-1024": Case(lambda: unit_rows(10_000, 1024, 3), {"C": 10, "gamma": 0.5}),
    "mixed-12000": Case(lambda: synthetic(2500, 12_000), {"C": 1, "gamma": 1 / 12_000}),
}
