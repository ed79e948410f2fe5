import json

import numpy as np
import pandas as pd
import pytest

import svmcore
from svmcore.errors import InputError
from svmcore.readers import read_table
from svmcore.schema import check_columns, labelled


def csv_of(*labels):
    return ("x,y\n" + "".join(f"{x / 2},{label}\n" for x, label in enumerate(labels))).encode()


def labels_of(*labels, **options):
    return labelled(read_table(csv_of(*labels)), "y", **options).y.tolist()


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize("pair", [("007", "7"), (False, True), (2**53, 2**53 + 1), ("NA", "EU"), ("No", "Yes")])
@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_labels_come_back_with_their_value_and_type_after_a_restart(pair, form, tmp_path):
    labels = [pair[0]] * 3 + [pair[1]] * 3
    frame = pd.DataFrame({"x": np.arange(6) / 2, "y": labels})
    source = {
        "csv": csv_of(*labels),
        "json": json.dumps(frame.to_dict("records")).encode(),
        "parquet": frame.to_parquet(),
    }
    (tmp_path / "data").write_bytes(source[form])
    svmcore.train(tmp_path / "data", target="y", validation=False).save(tmp_path / "model")
    assert typed(svmcore.load(tmp_path / "model").score([{"x": 0}, {"x": 2.5}]).predictions()) == typed(pair)


@pytest.mark.parametrize("labels", [[1, "1"], [True, 1], [1.5, "a"]])
def test_labels_of_two_types_are_refused(labels):
    with pytest.raises(InputError, match=r"row 1.*same type"):
        labelled(read_table([[0], [1]]), y=labels)


def test_one_class_alone_is_refused():
    with pytest.raises(InputError, match="two classes"):
        svmcore.train([[0.5], [1.5]], ["a", "a"])


def test_yes_and_no_stay_text_and_take_their_class_weight(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "0,No\n0,No\n0,Yes\n1,No\n1,No\n1,Yes\n" * 3)
    for weights, label in ((None, "No"), ({"Yes": 3}, "Yes")):
        model = svmcore.train(tmp_path / "a.csv", target="y", class_weight=weights, validation=False)
        assert model.score([[0]]).predictions() == [label]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", "-1"], [1, -1]),
        (["1.5", "2"], [1.5, 2.0]),
        (["TRUE", "false"], [True, False]),
        (["+", "-"], ["+", "-"]),
        (["None", "Mild"], ["None", "Mild"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["1", "NA", "2"], [1, 2]),
        (["Adelie", "NA", "Gentoo"], ["Adelie", "Gentoo"]),
    ],
)
def test_the_labels_of_a_text_file_are_typed_as_a_whole(cells, expected):
    assert typed(labels_of(*cells)) == typed(expected)


def test_rows_with_no_target_are_left_out_and_counted():
    found = labelled(read_table(b"x,w,y\n1,1,a\n2,2,\n3,3,b\n4,4, \n"), "y", weight="w")
    assert (found.table.rows.tolist(), found.weight.tolist(), found.unlabelled) == ([0, 2], [1, 3], 2)
    assert found.table.names == ("x",)
    assert found.notes == ("2 row(s) with no target were left out: lines 3, 5",)


def test_whole_labels_with_gaps_stay_whole():
    series = pd.Series([2**53 + 1, None, 3], dtype="Int64")
    assert typed(labelled(read_table(np.eye(3)), y=series).y.tolist()) == typed([2**53 + 1, 3])


def test_one_bad_cell_does_not_turn_amounts_into_classes():
    with pytest.raises(InputError, match=r'line 32, column "y".*"12kg"'):
        labels_of(*np.arange(30) + 0.5, "12kg")


@pytest.mark.parametrize("slip", ["Kept", "kept.", "\uff4b\uff45\uff50\uff54"])
def test_a_slip_does_not_become_a_class(slip):
    with pytest.raises(InputError, match=r'line 22, column "y": expected the label "kept"'):
        labels_of(*["kept", "lost"] * 10, slip)


def test_new_labels_are_read_as_the_models_classes():
    assert typed(labels_of("7", "7", classes=["007", "7"])) == typed(["7", "7"])
    assert typed(labels_of("1.0", "0", classes=[0, 1])) == typed([1, 0])
    assert labels_of("<=50K.", ">50K.", "other", classes=["<=50K", ">50K"]) == ["<=50K", ">50K", "other"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, 2]}, "3 rows but 2 targets"),
        ({"y": [1, 2, np.inf]}, "row 2.*finite"),
        ({"y": [1, 2, 1], "weight": [1, -1, 1]}, "row 1.*weight of 0 or more, got -1"),
        ({"y": [1, 2, 1], "weight": [1, None, 1]}, "row 1.*weight"),
        ({"y": [1, 2, 1], "weight": [0, 0, 0]}, "every weight is zero"),
        ({"y": [None] * 3}, "no row has a target"),
        ({"y": ["1", "a", "2"], "numeric": True}, 'row 1.*"a"'),
        ({"target": 0, "y": [1, 2, 1]}, "keep one"),
        ({"target": 3}, "position from 0 to 2"),
        ({}, "set `target`"),
    ],
)
def test_bad_targets_and_weights_are_named(options, message):
    with pytest.raises(InputError, match=message):
        labelled(read_table(np.eye(3)), **options)


def test_options_must_name_columns():
    table = read_table(b"age,job,y\n1,a,b\n")
    with pytest.raises(InputError, match='no column "jbo": the columns are "age", "job", "y"'):
        check_columns(table, "y", ignore=["jbo"])
