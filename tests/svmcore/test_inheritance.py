from functools import cache
from pathlib import Path

import numpy as np
import pytest

import svmcore
from svmcore.errors import InputError
from svmcore.spec import TrainSpec
from svmcore.training.inheritance import inherit

ROWS = [
    {"x": n + 0.5, "code": n % 3, "w": 1 + n % 2, "price": 1.5 * n, "kind": "high" if n > 11 else "low"}
    for n in range(20)
]
BASE = {"target": "kind", "kernel": "linear", "validation": False}


@cache
def fitted():
    return svmcore.train(ROWS, **BASE)


def earlier(**options):
    """A model that says it was trained with these options."""
    model = fitted()
    return svmcore.Model(TrainSpec.parse(BASE | options), model.report, model.encoder, model.machine)


def test_the_same_rows_give_the_same_model_again_but_for_its_note(tmp_path):
    first = svmcore.train(ROWS, **BASE, C=7, weight="w", categorical="code", ignore="price", note="first", max_time=99)
    first.save(tmp_path / "m.safetensors")
    for like in (first, tmp_path / "m.safetensors"):
        again = svmcore.train(ROWS, like=like)
        assert again.options == first.options | {"note": None, "max_time": None}
        assert np.array_equal(again.decision_function(ROWS), first.decision_function(ROWS))


@pytest.mark.parametrize(
    ("before", "given", "after"),
    [
        ({"C": 7, "seed": 3}, {"C": "2"}, {"C": 2, "seed": 3}),
        ({"probability": True}, {"probability": False}, {}),
        ({"C": 7, "weight": "w", "seed": 3}, {"C": None, "weight": "null", "seed": None}, {}),
        ({"C": 7, "class_weight": "balanced"}, {"type": "nu_svc"}, {"type": "nu_svc", "class_weight": "balanced"}),
        ({"type": "svc", "C": 7}, {"nu": 0.2}, {"type": "nu_svc", "nu": 0.2}),
        ({"type": "nu_svr", "nu": 0.2}, {"epsilon": 1}, {"type": "svr", "epsilon": 1}),
        ({"type": "nu_svc", "nu": 0.2}, {"type": "auto"}, {}),
        ({"tune": True, "metric": "f1", "probability": True}, {"type": "svr"}, {"type": "svr", "tune": True}),
        ({"tune": True, "metric": "f1"}, {"tune": False}, {}),
        ({"tune": True}, {"metric": "f1"}, {"tune": True, "metric": "f1"}),
        ({"gamma": 2, "scale": False, "C": 7}, {"kernel": "auto"}, {"kernel": "auto", "C": 7}),
        ({"group": "code"}, {"split": "random"}, {"split": "random"}),
        ({"categorical": "code,w"}, {"numeric": "code"}, {"categorical": "w", "numeric": "code"}),
        ({"ignore": "price,code", "time": "price"}, {"target": "price"}, {"target": "price", "ignore": "code"}),
        ({"weight": "w", "group": "code"}, {"ignore": "w,code"}, {"ignore": "w,code", "group": "code"}),
        ({"target": -1, "missing": "-200", "separator": ";"}, {}, {"missing": "-200", "separator": ";"}),
    ],
)  # fmt: skip
def test_what_is_given_wins_and_the_rest_is_kept(before, given, after):
    assert inherit(earlier(**before), given).model_dump() == TrainSpec.parse(BASE | after).model_dump()


def test_targets_and_weights_given_apart_win_over_their_inherited_columns():
    rows, labels = [{"x": row["x"]} for row in ROWS], [row["kind"] for row in ROWS]
    again = svmcore.train(rows, labels, sample_weight=np.ones(20), like=earlier(weight="w", C=7))
    assert (again.spec.target, again.spec.weight, again.spec.C) == (None, None, 7)


def test_reading_options_for_one_kind_of_file_do_no_harm_to_another():
    like = earlier(sheet="March", separator=";", encoding="cp1252", header=True, decimal=",")
    text = "x;kind\n" + "".join(f"{row['x']};{row['kind']}\n" for row in ROWS).replace(".", ",")
    for source in (ROWS, text.encode()):
        assert svmcore.train(source, like=like).predict(ROWS).tolist() == [row["kind"] for row in ROWS]
    assert inherit(like, {}, b"PK\x03\x04").sheet == "March"


def test_a_format_1_model_passes_on_the_kernel_that_was_its_default():
    file = next((Path(__file__).parents[1] / "app/registry/format1/m/files").iterdir())
    assert inherit(file, {}).kernel == "rbf"


@pytest.mark.parametrize(
    ("like", "given", "message"),
    [
        ("live", {}, "Client.train"),
        (None, {"metric": "f1"}, "set tune"),
        (None, {"type": "svr", "nu": 0.1}, "nu=0.1 does not apply"),
        (None, {"kernal": None}, 'unknown option "kernal"'),
        (None, {"note": "x" * 1001}, "at most 1000"),
    ],
)
def test_what_cannot_be_is_refused(like, given, message):
    with pytest.raises(InputError, match=message):
        svmcore.train(ROWS, like=like or fitted(), **given)


def test_an_imported_model_has_no_options_to_pass_on(tmp_path):
    from svmcore.interchange import export_libsvm, import_model

    plain = svmcore.train([[0.0], [1.0]], [0, 1], kernel="linear", scale=False, validation=False)
    with pytest.raises(InputError, match="imported"):
        inherit(import_model(export_libsvm(plain, tmp_path / "m").model_file), {})


def test_a_thresholds_class_is_passed_on_only_for_the_same_target():
    model = svmcore.train(ROWS, target="kind", kernel="linear", probability=True, threshold=0.3)
    assert inherit(model, {"target": "kind"}).positive == "high"
    assert inherit(model, {"target": "w"}).positive is None
