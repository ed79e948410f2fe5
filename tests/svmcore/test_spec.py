import json
import math
import subprocess
import sys
from typing import get_args

import pytest
from sklearn.metrics import get_scorer_names

from svmcore import InputError, TrainSpec
from svmcore.kernels import linear, rbf
from svmcore.spec import ClassMetric, RegressionMetric


def test_form_strings_become_typed_options():
    form = {"C": "inf", "ignore": "id, name", "categorical": '["a,b"]', "class_weight": '{"Yes": 3}', "gamma": "0.5"}
    spec = TrainSpec.parse(form | {"tune": "true", "seed": "7"})
    assert (spec.C, spec.gamma, spec.tune, spec.seed) == (math.inf, 0.5, True, 7)
    assert (spec.ignore, spec.categorical, spec.class_weight) == (("id", "name"), ("a,b",), {"Yes": 3})


def test_options_survive_strict_json_and_unset_ones_stay_unset():
    spec = TrainSpec(C=math.inf, class_weight={1: 2}, kernel=rbf() + 2 * linear(), target=3)
    again = TrainSpec.parse(json.loads(json.dumps(spec.model_dump(mode="json"), allow_nan=False)))
    assert again == spec
    assert again.gamma is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gama": 1}, 'unknown option "gama".*gamma'),
        ({"C": -1}, "C=-1.*greater than 0"),
        ({"C": math.nan}, "C=nan"),
        ({"gamma": "wide"}, "gamma='wide'.*scale"),
        ({"nu": 1.5}, "nu=1.5"),
        ({"kernel": "rfb"}, "rfb.*rbf"),
        ({"class_weight": "{oops"}, "class_weight"),
        ({"class_weight": {"a": -1}}, "class_weight.*greater than"),
        ({"type": "one_class", "tune": True}, "tune.*one_class"),
        ({"type": "svr", "probability": True}, "probability.*svr"),
        ({"type": "nu_svc", "C": 3}, "C=3.*nu_svc"),
        ({"type": "svr", "C": "inf"}, "hard margin"),
        ({"type": "svr", "tune": True, "metric": "f1"}, "metric=f1.*r2"),
        ({"metric": "f1"}, "set tune"),
        ({"tune": True, "metric": "neg_log_loss"}, "set probability"),
        ({"device": "tpu"}, "device='tpu'.*cuda"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        TrainSpec.parse(options)


def test_every_metric_is_a_scikit_learn_scorer():
    assert {*get_args(ClassMetric), *get_args(RegressionMetric)} <= set(get_scorer_names())


def test_options_and_reports_are_read_without_loading_numba():
    script = "import sys, svmcore.report, svmcore.spec as s; s.TrainSpec(kernel='rbf + linear'); print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
