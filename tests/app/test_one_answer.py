"""A row gives one answer, in whatever form it comes and through whichever interface."""

import csv
import gzip
import io
import json
from datetime import date, timedelta
from itertools import count

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import svmcore
from svmserve import Client
from svmserve.cli import main
from tests.servers import serve

NAMES = ["ratio", "amount", "price", "city", "zip", "member", "joined", "at", "note", "emb"]
WORDS = ["late", "parcel", "broken", "thanks", "quick", "refund", "कमरा", "Köln"]


def values(random):
    """One row as Python values."""
    return {
        "ratio": round(random.uniform(0, 9), int(random.integers(1, 4))),
        "amount": round(random.uniform(0, 9000), int(random.integers(0, 3))),
        "price": int(random.integers(1, 500)),
        "city": str(random.choice(["Köln", "São Paulo", "Paris, 8e", 'the "Bay"'])),
        "zip": str(random.choice(["00501", "01002", "10001"])),
        "member": bool(random.integers(2)),
        "joined": date(2023, 1, 1) + timedelta(int(random.integers(700))),
        "at": f"{random.integers(24):02}:{random.integers(60):02}",
        "note": " ".join(random.choice(WORDS, 5)),
        "emb": random.normal(size=3).round(3).tolist(),
    }


def written(row, decimal):
    """The row as the training file spells it."""
    marks = str.maketrans(",.", ".,") if decimal == "," else {}
    return {name: str(cell) for name, cell in row.items()} | {
        "ratio": f"{row['ratio']:.3f}".translate(marks),
        "amount": f"{row['amount']:,}".removesuffix(".0").translate(marks),
        "price": f"£{row['price']}",
        "member": "Yes" if row["member"] else "No",
        "joined": f"{row['joined']:%d/%m/%Y}",
    }


def delimited(rows, separator, header=True):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator)
    writer.writerows([list(rows[0])] * header + [list(row.values()) for row in rows])
    return out.getvalue().encode()


def workbook(rows):
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in [NAMES, *([str(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in rows)]:
        sheet.append(row)
    book.save(out)
    return out.getvalue()


def sources(typed, text, mixed):
    """Each form of the same rows: as values, as text, and with each cell one or the other."""
    for rows in (typed, text, mixed):
        lists = [list(row.values()) for row in rows]
        yield from (rows, tuple(rows), lists, [tuple(row) for row in lists], pd.DataFrame(rows))
        yield from ("".join(json.dumps(row, default=str) + "\n" for row in rows).encode(), workbook(rows))
        yield json.dumps(rows, default=str, indent=1).encode()
    for rows in (typed, text):
        yield from (pd.DataFrame(rows).to_parquet(), pl.DataFrame(rows), delimited(rows, ","), delimited(rows, ";"))
    yield from (gzip.compress(delimited(text, "\t")), delimited(text, "|", header=False))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("answers"), trainer=False, refresh_seconds=0.01) as running:
        yield running


@pytest.mark.parametrize("decimal", ".,")
def test_random_rows_give_one_answer_in_every_form_and_interface(server, decimal, tmp_path, monkeypatch):
    random, name = np.random.default_rng(ord(decimal)), f"model{ord(decimal)}"
    training = [values(random) for _ in range(200)]
    content = delimited([written(row, decimal) | {"y": int(row["amount"] * row["ratio"])} for row in training], ";")
    model = svmcore.train(content, target="y", validation=False)
    assert {column.kind for column in model.encoder.columns} >= {"numeric", "boolean", "date", "time", "text", "vector"}
    server.upload(name, model)
    monkeypatch.setenv("SVMSERVE_MODELS", str(server.folder / "models"))
    numbers = count()

    def through_the_command(source, *flags):
        (file := tmp_path / f"rows{next(numbers)}").write_bytes(source)
        with pytest.raises(SystemExit, match="0"):
            main(["predict", str(file), "-m", name, "--scores", "-o", str(tmp_path / "out.csv"), *flags])
        return pd.read_csv(tmp_path / "out.csv")["score"]

    with Client(server.url) as client:
        for size in (1, 1, 1, 25):
            typed = [values(random) for _ in range(size)]
            text = [written(row, decimal) for row in typed]
            for row, spelt in zip(typed, text, strict=True):
                row[gap := str(random.choice(NAMES[1:]))] = spelt[gap] = None
            mixed = [{key: pair[random.integers(2)][key] for key in NAMES} for pair in zip(typed, text, strict=True)]
            alone = [model.score([row], "decision_function").values[0] for row in typed]
            for form, source in enumerate(sources(typed, text, mixed)):
                answers = [model.score(source, "decision_function").values]
                answers.append(client.score(name, source, output="decision_function").values)
                if isinstance(source, bytes) and size > 1:
                    answers += [through_the_command(source), through_the_command(source, "--url", server.url)]
                np.testing.assert_allclose(
                    answers, [alone] * len(answers), rtol=1e-9, err_msg=f"form {form}: {typed[0]}"
                )
