"""Reading and encoding: a large mixed CSV file against DuckDB's bare read of it, and the rows of a request.

python -m benchmarks.encoding [file] [rows] [scoring]
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.timing import DATA, median_seconds, print_table, run_command
from svmcore.preprocessing import Encoder
from svmcore.readers import read_table
from svmcore.schema import labelled

SIZES = (100_000, 300_000, 1_000_000)


def write_mixed(path: Path, rows: int) -> None:
    """Twenty columns: an id, six decimals (one with gaps), three counts, five categories, two booleans, a date, a
    time and the target."""
    columns = ["'C' || (hash(i) % 100000000000) AS customer"]
    columns += [f"round(random() * {10**k}, 4) AS x{k}" for k in range(5)]
    columns += ["CASE WHEN random() > 0.05 THEN round(random() * 500, 2) END AS charge"]
    columns += [f"floor(random() * {10**k})::INT AS n{k}" for k in range(1, 4)]
    columns += [f"'level ' || floor(random() * {k})::INT AS c{k}" for k in (3, 4, 6, 8, 12)]
    columns += ["random() < 0.3 AS flag", "CASE WHEN random() < 0.5 THEN 'Yes' ELSE 'No' END AS member"]
    columns += ["DATE '2020-01-01' + floor(random() * 1500)::INT AS joined"]
    columns += ["TIMESTAMP '2023-01-01' + to_seconds(floor(random() * 3e7)::BIGINT) AS seen"]
    columns += ["CASE WHEN random() < 0.3 THEN 'left' ELSE 'stayed' END AS outcome"]
    with duckdb.connect(config={"threads": 1}) as database:
        database.sql("SET enable_progress_bar = false")
        database.sql("SELECT setseed(0)").fetchall()
        database.sql(f"SELECT {', '.join(columns)} FROM range({rows}) t(i)").write_csv(str(path))


def bare_read(path: Path) -> None:
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t AS SELECT * FROM read_csv(?)", [str(path)])


def read_and_encode(path: Path) -> int:
    table = labelled(read_table(path, expect=["outcome"]), "outcome").table
    return Encoder.fit(table).encode(table).X.nbytes


def memory(path: Path, tiny: Path) -> tuple[float, float]:
    """In a fresh process: the megabytes that the work adds to the peak, and those of its result."""
    read_and_encode(tiny)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = read_and_encode(path)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, result / 2**20


def large_file() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = {rows: Path(folder, f"{rows}.csv") for rows in (1000, *SIZES)}
        for rows, path in paths.items():
            write_mixed(path, rows)
        # A child inherits its parent's peak, so memory is measured before this process has read anything.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            peaks = {rows: pool.submit(memory, paths[rows], paths[1000]).result() for rows in SIZES}
        read_and_encode(paths[1000])

        def measure(rows: int) -> list[object]:
            peer = median_seconds(lambda: bare_read(paths[rows]))
            ours = median_seconds(lambda: read_and_encode(paths[rows]))
            peak, result = peaks[rows]
            return [f"{rows:,}", peer, ours, ours / peer, ours / rows * 1e6, peak, result, peak * 2**20 / rows]

        header = ["rows x 20", "DuckDB read, s", "read + encode, s", "ratio", "us a row", "peak, MB", "result, MB"]
        print_table([*header, "peak bytes a row"], map(measure, SIZES))


def scoring_memory() -> None:
    def measure(folder: str):
        write_mixed(Path(folder, "fit.csv"), 1000)
        run_command(
            folder, "train", "fit.csv", "-m", "m", "--target", "outcome", "--kernel", "linear", "--no-validation"
        )
        write_mixed(Path(folder, "part.csv"), 250_000)
        header, rows = Path(folder, "part.csv").read_bytes().split(b"\n", 1)
        for copies in (4, 40):
            with (path := Path(folder, "rows.csv")).open("wb") as file:
                file.writelines([header + b"\n", *[rows] * copies])
            seconds, peak = run_command(
                folder, "predict", "rows.csv", "--keep", "customer", "--scores", "-o", "out.csv"
            )
            yield [f"{250_000 * copies:,}", path.stat().st_size / 2**20, seconds, peak]

    with tempfile.TemporaryDirectory() as folder:
        print_table(["`svmserve predict`, rows x 20", "file, MB", "seconds", "peak, MB"], measure(folder))


def request_rows() -> None:
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def cases():
        telco = pd.read_csv(DATA / "Telco-Customer-Churn.csv", na_values=" ").dropna().iloc[:, 1:-1]
        numbers = list(telco.select_dtypes("number"))
        columns = make_column_transformer((StandardScaler(), numbers), remainder=OneHotEncoder()).fit(telco)
        yield "named, 19 mixed columns", telco, telco.to_dict("records"), lambda r: columns.transform(pd.DataFrame(r))
        sms = pd.read_csv(DATA / "sms.tsv", sep="\t", header=None, quoting=3, names=["label", "text"])[["text"]]
        tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(sms["text"])
        yield "named, free text", sms, sms.to_dict("records"), lambda r: tfidf.transform([row["text"] for row in r])
        array = np.random.default_rng(0).normal(size=(1000, 16))
        yield "array, 16 columns", array, array, StandardScaler().fit(array).transform

    def measure():
        for name, training, rows, peer in cases():
            encoder = Encoder.fit(read_table(training))
            for count, calls in ((1, 200), (1000, 5)):
                theirs, ours = (microseconds(encode, rows[:count], calls) for encode in (peer, encoder.encode))
                yield [name, f"{count:,}", theirs, ours, theirs / ours]

    print_table(["rows", "count", "scikit-learn, us", "svmcore, us", "times faster"], measure())


def microseconds(encode, rows, calls: int) -> float:
    encode(rows)
    return median_seconds(lambda: [encode(rows) for _ in range(calls)]) / calls * 1e6


if __name__ == "__main__":
    for case, run in {"file": large_file, "rows": request_rows, "scoring": scoring_memory}.items():
        if case in sys.argv[1:] or not sys.argv[1:]:
            run()
