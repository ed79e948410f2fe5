"""A file past the size that is read whole: sampled for the choices, and streamed for the fit."""

import gzip
import io
import signal

import numpy as np
import pandas as pd
import pytest

import svmcore
from svmcore.errors import InputError
from svmcore.readers import read_batches
from svmcore.readers.sampling import sample_rows
from svmcore.training import streaming

ROWS = 6000


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(streaming, "WHOLE_BYTES", 1000)
    monkeypatch.setattr(streaming, "SAMPLE_ROWS", (500, 500))
    monkeypatch.setitem(read_batches.__kwdefaults__, "batch_bytes", 20_000)


def frame(seed, rows=ROWS):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(4)
    shade = random.choice(["dark", "pale"], rows)
    signal = np.sin(2 * a) + b * (shade == "dark")
    return pd.DataFrame({"a": a, "b": b, "shade": shade, "y": (signal + 0.3 * random.normal(size=rows)).round(4)})


def csv(rows):
    return rows.to_csv(index=False).encode()


def npy(rows):
    np.save(out := io.BytesIO(), rows.assign(shade=rows.shade == "dark").to_numpy(float))
    return out.getvalue()


def libsvm(rows):
    return "".join(f"{y} 1:{a} 2:{b} 3:{int(shade == 'dark')}\n" for a, b, shade, y in rows.to_numpy()).encode()


def json_lines(rows):
    return rows.to_json(orient="records", lines=True).encode()


@pytest.mark.parametrize(
    ("form", "target"),
    [
        (lambda rows: gzip.compress(csv(rows)), "y"),
        (pd.DataFrame.to_parquet, "y"),
        (json_lines, "y"),
        (npy, 3),
        (libsvm, None),
    ],
    ids=["csv", "parquet", "json", "npy", "libsvm"],
)
def test_every_row_reaches_a_model_as_good_as_from_memory(form, target):
    rows = frame(0)
    model = svmcore.train(form(rows), target=target, max_vectors=150, validation=False)
    assert (model.report.rows, model.report.certificate.converged) == (ROWS, True)
    # The noise has deviation 0.3, and no model does better than that.
    assert model.evaluate(form(frame(1, 1000))).rmse < 0.33
    page = model.support_vectors()
    first = [row["a"] if isinstance(row, dict) else row[0] for row in page.instances]
    np.testing.assert_allclose(first, rows.a[page.indices], atol=1e-6)


def test_rare_classes_gaps_weights_and_probabilities_come_through():
    rows = frame(0).assign(y=lambda own: np.where(own.y > 0, "up", "down"), w=1.0)
    rows.loc[4000:4011, "y"], rows.loc[5000:, "y"], rows.loc[:99, "w"] = "rare", None, 0
    report = (model := svmcore.train(csv(rows), target="y", weight="w", probability=True, max_vectors=150)).report
    assert (report.classes, report.rows, report.rows_without_target) == (["down", "rare", "up"], 4900, 1000)
    assert "a sample of" in report.validation.method
    new = frame(1, 2000)
    up = model.predict_proba(new)[:, 2]
    assert abs(np.mean((new.y > 0)[up > 0.8]) - up[up > 0.8].mean()) < 0.03
    assert np.mean((up > 0.5) == (new.y > 0)) > report.validation.accuracy - 0.06


@pytest.mark.parametrize(
    ("column", "cell", "message"), [("a", "ten", 'line 5002, column "a"'), ("y", 9999999, "line 5002: the target")]
)
def test_a_bad_cell_outside_the_sample_is_refused_with_its_line(column, cell, message):
    rows = frame(0).astype({column: object})
    rows.loc[5000, column] = cell
    with pytest.raises(InputError, match=message):
        svmcore.train(csv(rows), target="y", validation=False)


@pytest.mark.parametrize("step", ["labelled", "Batch"], ids=["encoding", "first pass"])
def test_ctrl_c_is_heard_by_the_next_batch(monkeypatch, step):
    calls, original = [], getattr(streaming, step)

    def interrupted(*arguments, **options):
        calls.append(step)
        if len(calls) == 1:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments, **options)

    monkeypatch.setattr(streaming, step, interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            svmcore.train(csv(frame(0)), target="y", kernel="rbf", max_vectors=50, validation=False)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) == 1


def test_one_negative_target_outside_the_sample_lifts_the_floor():
    rows = frame(0).assign(y=lambda own: own.y.abs())
    rows.loc[5000, "y"] = -0.5
    assert svmcore.train(csv(rows), target="y", max_vectors=50, validation=False).report.min_prediction is None


@pytest.mark.parametrize("options", [{"max_vectors": "all"}, {"kernel": "rbf"}])
def test_an_exact_fit_still_reads_the_whole_file(options):
    report = svmcore.train(csv(frame(0, 1200)), target="y", validation=False, **options).report
    assert (report.rows, report.certificate.exact) == (1200, True)


def test_a_sample_is_even_over_the_file_and_keeps_its_order_and_lines():
    content = b"n,y\n" + b"".join(b"%d,a\n" % n for n in range(20_000))
    sample = sample_rows(read_batches(content), lambda width: 1000, lambda batch: None, seed=0)
    numbers = np.array(sample.table.cells("n"), int)
    assert (sample.total, len(numbers), (np.diff(numbers) > 0).all()) == (20_000, 1000, True)
    assert np.abs(np.bincount(numbers // 5000) - 250).max() < 50
    assert sample.table.place(7) == f"line {numbers[7] + 2}"
