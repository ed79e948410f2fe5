"""What the OpenAPI document's examples send: a few of Fisher's irises, in the columns of the shipped model.

Examples that only read use the shipped model. Those that change something use the one that the /train example makes.
"""

import csv
from importlib.resources import files

SHIPPED = "iris"
TRAINED = "example"

_COLUMNS = ("sepal_length", "sepal_width", "petal_length", "petal_width")
_SAMPLE = files("svmserve.api").joinpath("documentation", "assets", "flowers.csv").read_text(encoding="utf-8")

NEW_ROWS = [dict(zip(_COLUMNS, row, strict=True)) for row in ((5.1, 3.5, 1.4, 0.2), (6.7, 3.0, 5.2, 2.3))]
NEW_IDS = ["flower-1", "flower-2"]
NEW_LABELS = ["setosa", "virginica"]
LABELLED_ROWS = [row | {name: float(row[name]) for name in _COLUMNS} for row in csv.DictReader(_SAMPLE.splitlines())]
