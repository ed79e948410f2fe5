"""Training from a file, at one and ten million rows: `python -m benchmarks.streaming`. It needs 4 GB of disk."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from pyarrow import parquet
from sklearn.metrics import roc_auc_score

import svmcore
from benchmarks.scale import COLUMNS, noisy_rows
from benchmarks.timing import print_table, run_command

PART = 250_000
NAMES = [*(f"x{j}" for j in range(COLUMNS)), "y"]


def write_noisy(path: Path, rows: int) -> None:
    schema = pa.schema([*((name, pa.float64()) for name in NAMES[:-1]), ("y", pa.int64())])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for seed in range(1, 1 + rows // PART):
            X, y = noisy_rows(PART, seed)
            writer.write_table(pa.table([*X.T, y], schema=schema))


def measure(folder: str) -> Iterator[list[object]]:
    (new, truth), first = noisy_rows(100_000), None
    for rows in (1_000_000, 10_000_000):
        write_noisy(path := Path(folder, "rows.parquet"), rows)
        seconds, peak = run_command(folder, "train", path.name, "-m", str(rows), "--target", "y", "--no-validation")
        model, first = svmcore.load(next(Path(folder, "models", str(rows), "files").iterdir())), first or seconds
        area = roc_auc_score(truth, model.score(new, "decision_function").values)
        yield [
            f"{rows:,}",
            path.stat().st_size / 2**20,
            seconds,
            seconds / first,
            peak,
            model.report.support_vectors,
            f"{area:.4f}",
        ]


if __name__ == "__main__":
    svmcore.warm_up()
    with TemporaryDirectory() as temporary:
        header = ["`svmserve train`, rows x 20", "File, MB", "Seconds", "Ratio", "Peak, MB", "Vectors", "AUC"]
        print_table(header, measure(temporary))
