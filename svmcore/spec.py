"""The training options. The same names are `train()` keywords, JSON fields, form fields and command-line flags."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    WithJsonSchema,
    field_serializer,
    field_validator,
    model_validator,
)

from svmcore.dialect import ReadOptions, as_list
from svmcore.errors import InputError
from svmcore.kernels import Kernel, parse_kernel
from svmcore.params import CLASSIFIERS, SvmType
from svmcore.thresholds import Rule

REGRESSORS = ("svr", "nu_svr")

Output = Literal["predict", "decision_function", "predict_proba"]
Shape = Literal["ovr", "ovo"]

TwoClassMetric = Literal["average_precision", "f1", "jaccard", "precision", "recall", "roc_auc"]
METRICS_OF_POSITIVE = frozenset(get_args(TwoClassMetric)) - {"roc_auc"}
ProbabilityMetric = Literal[
    "neg_brier_score", "neg_log_loss", "roc_auc_ovo", "roc_auc_ovo_weighted", "roc_auc_ovr", "roc_auc_ovr_weighted"
]
ClassMetric = Literal[
    "accuracy", "balanced_accuracy", "matthews_corrcoef",
    "f1_macro", "f1_micro", "f1_weighted",
    "jaccard_macro", "jaccard_micro", "jaccard_weighted",
    "precision_macro", "precision_micro", "precision_weighted",
    "recall_macro", "recall_micro", "recall_weighted",
    TwoClassMetric, ProbabilityMetric,
]  # fmt: skip
RegressionMetric = Literal[
    "r2", "explained_variance", "d2_absolute_error_score",
    "neg_mean_absolute_error", "neg_mean_absolute_percentage_error", "neg_median_absolute_error",
    "neg_mean_squared_error", "neg_root_mean_squared_error",
]  # fmt: skip

# The types that read each option. Any other type refuses it, since ignoring it would mislead.
_APPLIES_TO = {
    "C": ("svc", "svr", "nu_svr"),
    "nu": ("nu_svc", "nu_svr", "one_class"),
    "epsilon": ("svr",),
    "class_weight": CLASSIFIERS,
    "probability": CLASSIFIERS,
    "positive": CLASSIFIERS,
    "threshold": CLASSIFIERS,
    "tune": CLASSIFIERS + REGRESSORS,
}


def applies(option: str, svm_type: str) -> bool:
    return svm_type in _APPLIES_TO[option]


MAX_NOTE = 1000
NULL = "null"
COLUMN_LISTS = ("ignore", "categorical", "numeric", "text")

ColumnKey = str | int
Columns = Annotated[tuple[ColumnKey, ...], BeforeValidator(as_list)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Cost = Annotated[
    float,
    Field(gt=0),
    WithJsonSchema({"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "const": "inf"}]}),
]


class TrainSpec(ReadOptions):
    """How to train. An option left as null takes its default, or is searched under `tune`."""

    target: ColumnKey | None = Field(None, description="The column to learn: its name, or its position from 0.")
    type: Literal["auto", SvmType] = Field(
        "auto", description="The kind of SVM; auto chooses svc or svr by the target."
    )
    kernel: str = Field(
        "auto",
        description="auto learns the columns' geometry, the kernel, gamma and C. Or linear, poly, rbf, sigmoid, "
        "laplacian, or an expression: 0.5*rbf(gamma=2) + linear().",
        examples=["auto", "linear", "poly", "rbf", "sigmoid", "laplacian"],
    )
    loss: Literal["auto", "hinge", "squared_hinge"] = Field(
        "auto", description="What a margin violation costs in svc and svr; auto squares it where the kernel is learnt."
    )
    C: Cost | None = Field(
        None, description='The cost of a margin violation (default: learnt, or 1); "inf" is the hard margin.'
    )
    nu: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="The most margin errors allowed, as a share of rows (default 0.5; one_class 0.05)."
    )
    epsilon: NotNegative | None = Field(
        None, description="svr's free error, in the target's units (default: learnt, or 0.1 standard deviations)."
    )
    gamma: Positive | Literal["scale", "auto"] | None = Field(
        None, description="The kernel's coefficient: a number, scale (the default) or auto. Makes kernel=auto rbf."
    )
    degree: int = Field(3, ge=0, le=100, description="The polynomial kernel's degree.")
    coef0: float = Field(0.0, allow_inf_nan=False, description="The constant in the poly and sigmoid kernels.")
    tol: Positive = Field(1e-3, description="The KKT gap at which a fit has converged.")
    max_vectors: Annotated[int, Field(ge=1, lt=2**63)] | Literal["auto", "all"] = Field(
        "auto", description="The most vectors the model may hold, or all for the exact fit; auto bounds only slow fits."
    )
    class_weight: Literal["balanced"] | dict[str, NotNegative] | None = Field(
        None, description='balanced, or a factor on C for each label: {"Yes": 3}.'
    )
    probability: bool = Field(False, description="Also fit calibrated class probabilities.")
    positive: str | None = Field(
        None, description="Of two classes, that which precision, recall and the like refer to (default: the rarer)."
    )
    threshold: float | str | None = Field(
        None,
        description="When to answer the positive class: from a probability such as 0.3, or so as to reach "
        "recall>=0.8 or precision>=0.9, or cost=5 where one miss costs five false alarms.",
    )
    weight: ColumnKey | None = Field(None, description="The column of row weights; a weight of 3 is three copies.")
    ignore: Columns = Field((), description="Columns to leave out.")
    categorical: Columns = Field((), description="Numeric columns that are codes, not amounts.")
    numeric: Columns = Field((), description="Columns of amounts, taken as they are, whatever they look like.")
    text: Columns = Field((), description="Columns of free text.")
    scale: bool = Field(True, description="Standardise numeric columns and a regression target.")
    tune: bool = Field(False, description="Search the kernel, C, gamma, epsilon or nu not given, by cross-validation.")
    metric: Literal[ClassMetric, RegressionMetric] | None = Field(
        None, description="The scikit-learn scorer that tune maximises (default accuracy, balanced_accuracy or r2)."
    )
    validation: bool = Field(True, description="Measure the model on held-out rows.")
    group: ColumnKey | None = Field(
        None, description="The column whose rows stay together in a fold (default: detected)."
    )
    time: ColumnKey | None = Field(None, description="The column in whose order to validate (default: detected).")
    split: Literal["auto", "random"] = Field("auto", description="random turns off the detection of group and time.")
    max_time: Positive | None = Field(None, description="Seconds for the whole job; validation is dropped first.")
    max_iter: Annotated[int, Field(ge=1, lt=2**63)] | None = Field(None, description="The most solver steps in a fit.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the folds of validation, tuning and calibration.")
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where to train. Scoring never needs a GPU.")
    note: Annotated[str, Field(max_length=MAX_NOTE)] | None = Field(
        None, description="Free text kept with the version, such as why it was trained."
    )

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The options that were stored with a model, as far as this release knows them. They only tell its history."""
        known = {name: value for name, value in record.items() if name in cls.model_fields}
        try:
            return cls.model_validate(known)
        except ValidationError as error:
            refused = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            if not refused:
                return cls.model_construct(**known)
            return cls.from_record({name: value for name, value in known.items() if name not in refused})

    @property
    def column_lists(self) -> dict[str, Columns]:
        return {name: getattr(self, name) for name in COLUMN_LISTS}

    @property
    def learns_kernel(self) -> bool:
        """Whether the options leave the kernel to be learnt, as it then is if the type and the rows allow."""
        return self.kernel == "auto" and self.gamma is None and self.scale and self.device == "cpu"

    def check_type(self, svm_type: str) -> None:
        """Refuse the options that mean nothing to `svm_type`."""
        for name, types in _APPLIES_TO.items():
            value = getattr(self, name)
            if value is not None and value is not False and svm_type not in types:
                raise InputError(
                    f"{name}={value} does not apply to type {svm_type}: leave it out, or use type {' or '.join(types)}"
                )
        if isinstance(self.max_vectors, int) and svm_type not in ("svc", "svr"):
            raise InputError(f"max_vectors does not apply to type {svm_type}: leave it out, or use type svc or svr")
        if self.loss == "squared_hinge" and svm_type not in ("svc", "svr"):
            raise InputError(f"loss={self.loss} does not apply to type {svm_type}: leave it out, or use svc or svr")
        if math.inf == self.C and svm_type != "svc":
            raise InputError(f"C=inf is the hard margin, which only svc has: give {svm_type} a finite C")
        metrics = get_args(ClassMetric if svm_type in CLASSIFIERS else RegressionMetric)
        if self.metric is not None and self.metric not in metrics:
            raise InputError(f"metric={self.metric} does not apply to type {svm_type}: use {', '.join(metrics)}")

    @field_validator("class_weight", mode="before")
    @classmethod
    def _labels_as_text(cls, value: Any) -> Any:
        """JSON keys are text, so every label is; training matches them to the labels' own type."""
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = json.loads(value)
        return {str(label): factor for label, factor in value.items()} if isinstance(value, dict) else value

    @field_validator("positive", mode="before")
    @classmethod
    def _label_as_text(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list | dict) else str(value)

    @field_validator("threshold", mode="before")
    @classmethod
    def _threshold_parses(cls, value: Any) -> Any:
        if value is None:
            return None
        return rule.value if (rule := Rule.parse(value)).aim == "probability" else str(rule)

    @field_validator("kernel", mode="before")
    @classmethod
    def _kernel_parses(cls, value: Any) -> Any:
        if isinstance(value, Kernel):
            return str(value)
        if isinstance(value, str) and value != "auto":
            parse_kernel(value)
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.type != "auto":
            self.check_type(self.type)
        if self.metric is not None and not self.tune:
            raise InputError(f"metric={self.metric} is what tune maximises: set tune, or leave metric out")
        if self.metric in get_args(ProbabilityMetric) and not self.probability:
            raise InputError(f"metric={self.metric} scores probabilities: set probability too")
        return self

    @field_serializer("C", when_used="json")
    def _infinity_as_text(self, value: float | None) -> float | Literal["inf"] | None:
        return "inf" if value == math.inf else value


class Overrides(TrainSpec):
    """The options given beside `like`. They need to make sense together only once the others are inherited."""

    @classmethod
    def parse_given(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Each option checked, and as JSON. One given as None is `NULL`, which is how a form or a flag says so."""
        blank = (name for name, value in options.items() if value is None or (isinstance(value, str) and value == NULL))
        unset = dict.fromkeys((name for name in blank if name in cls.model_fields), NULL)
        given = cls.parse({name: value for name, value in options.items() if name not in unset})
        return given.model_dump(mode="json", exclude_unset=True) | unset

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        return self
