"""The account of a model that is stored with it. It holds no time stamps, so equal jobs give equal files."""

import importlib.metadata
import math
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from svmcore.dialect import Dialect
from svmcore.params import Loss, StopReason, SvmType

if TYPE_CHECKING:  # the client reads reports, and must not load Numba
    from svmcore.prediction import Machine

Label = bool | int | float | str
GeometryName = Literal["standard", "weighted", "mapped"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ClassMetrics(_Record):
    label: Label
    rows: float = Field(description="The rows that truly have this label, counted with their weights.")
    precision: float | None = Field(description="Null if the label was never predicted.")
    recall: float | None = Field(description="Null if no row has the label.")


class Baseline(_Record):
    """What always answering the commonest label, or the mean, scores on the same rows."""

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    rmse: float | None = None
    mae: float | None = None


class Metrics(_Record):
    """How a model did on labelled rows. A metric that does not apply is null."""

    rows: int
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = None
    log_loss: float | None = None
    positive: Label | None = Field(default=None, description="Of two classes, that of precision, recall and f1.")
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    threshold: float | None = Field(default=None, description="The probability from which positive was answered.")
    per_class: list[ClassMetrics] | None = None
    confusion_matrix: list[list[float]] | None = Field(
        default=None, description="True label by predicted label, in per_class's order; null past 100 classes."
    )
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    residual_sample: list[tuple[float, float]] | None = Field(
        default=None, description="(predicted, actual minus predicted) for up to 200 rows."
    )
    flagged: float | None = Field(default=None, description="The share of rows that a one-class model calls anomalies.")
    standard_error: float | None = Field(default=None, description="Of accuracy or r2. Related rows count as one.")
    baseline: Baseline | None = None
    warnings: list[str] = []

    @property
    def baseline_failure(self) -> str | None:
        """In words, how the model is no better than its baseline; None if it is better, or has none."""
        base, margin = self.baseline or Baseline(), 2 * (self.standard_error or 0)
        # Luck seldom lifts R2 to 0.1, however wide a few huge targets make its error.
        if self.r2 is not None and base.rmse and self.r2 <= min(margin, 0.1):
            doubt = ", but for chance" * (self.r2 > 0)
            return f"R2 is {self.r2:.3g}: no better than always answering the mean{doubt}"
        plain, balanced = self.accuracy, self.balanced_accuracy
        commonest, chance = base.accuracy, base.balanced_accuracy
        if plain is None or balanced is None or commonest is None or chance is None or chance == 1:
            return None
        # A threshold may give up both accuracies on purpose, so then the ranking has to be no better than chance too.
        if self.threshold is not None and self.roc_auc is not None and self.per_class:
            for one in self.per_class[:2]:
                if one.recall == 0:
                    return (
                        f'at a threshold of {self.threshold:.3g} no row of "{one.label}" is found: '
                        "choose another from the report's validation.thresholds"
                    )
            shares = [one.rows / sum(each.rows for each in self.per_class) for one in self.per_class[:2]]
            if self.roc_auc > 0.5 + max(0.05, 2 / math.sqrt(12 * self.rows * shares[0] * shares[1] + 1e-9)):
                return None
        # A model weighted towards a rare class gives up accuracy on purpose, so it has to fail on both counts.
        if plain <= commonest + margin + 1e-12 and balanced < chance + max(0.1, margin):
            doubt = ", but for chance" * (plain > commonest + 1e-12)
            verdict = f"no better than always answering the commonest label ({commonest:.1%})"
            return f"accuracy is {plain:.1%}: {verdict}{doubt}"
        return None


class ThresholdMetrics(_Record):
    """What answering the positive class from one probability would give."""

    threshold: float
    precision: float | None = Field(description="Null if no row has that probability.")
    recall: float
    flagged: float = Field(description="The share of all rows that get the positive class.")


class Threshold(_Record):
    """When the model answers its positive class."""

    rule: str = Field(description="The threshold option.")
    probability: float
    score: float = Field(description="classes[1] is answered above this decision_function score, and else classes[0].")


class Validation(Metrics):
    """Metrics on rows that neither the encoder, the search nor the fit had seen."""

    method: str
    thresholds: list[ThresholdMetrics] | None = Field(default=None, description="For two classes, in rising order.")


class Split(_Record):
    """How the rows were divided for validation, tuning and calibration."""

    kind: Literal["random", "group", "time", "group and time"]
    group: list[str] = Field(default=[], description="The columns whose equal values kept rows in one fold.")
    time: str | None = Field(default=None, description="The column of times; null in a split by the rows' own order.")
    reason: str


class Parameters(_Record):
    """The values that a fit used, with defaults and tuning resolved. One that does not apply is null."""

    kernel: str
    geometry: GeometryName = Field(
        default="standard", description="What was learnt for the encoded columns: nothing, weights, or maps too."
    )
    loss: Loss = "hinge"
    C: float | Literal["inf"] | None = None
    gamma: float | None = None
    nu: float | None = None
    epsilon: float | None = Field(default=None, description="In the target's units.")


class Candidate(_Record):
    parameters: dict[str, float] = Field(description="The searched options' values.")
    score: float | None = Field(description="The mean over its folds; null if it was skipped or could not be fitted.")
    folds: int = Field(description="Fewer than the search's if it was dropped early; 0 if only tried on a subsample.")
    kernel: str | None = Field(default=None, description="With geometry, the recipe tried under kernel=auto.")
    geometry: GeometryName | None = None


class Tuning(_Record):
    metric: str
    folds: int
    rows: int
    best: dict[str, float]
    grid: list[Candidate]
    complete: bool = Field(description="False if max_time ended the search early.")
    kernel: str | None = Field(default=None, description="With geometry, the recipe chosen under kernel=auto.")
    geometry: GeometryName | None = None


class FitCertificate(_Record):
    """Float64 evidence of optimality. With several classes: the worst gap and the summed objectives."""

    converged: bool
    kkt_gap: float | None
    primal: float | None
    dual: float | None
    duality_gap: float | None
    steps: int
    stop_reason: StopReason | None = Field(default=None, description="What ended the fit; null in a format 1 file.")
    exact: bool = Field(
        default=True, description="False if the model is not the exact SVM: the figures are of a fit over landmarks."
    )


class Report(_Record):
    type: SvmType
    type_reason: str
    source: Literal["trained", "estimator", "libsvm", "scikit-learn"] = "trained"
    target: str | None = None
    classes: list[Label] | None = None
    positive: Label | None = Field(default=None, description="Of two classes, that which two-class metrics refer to.")
    threshold: Threshold | None = None
    min_prediction: float | None = Field(
        default=None, description="0 for a regressor whose targets were never negative: lower predictions become this."
    )
    rows: int | None = Field(default=None, description="The rows trained on; null for an imported model.")
    rows_without_target: int = 0
    n_features: int = Field(description="The width of an encoded row.")
    dialect: Dialect | None = Field(default=None, description="How the training data was read.")
    columns: dict[str, dict[str, Any]] = Field(
        default={}, description="Each column's kind and notation. Of over 1,000, only those that are not plain numbers."
    )
    left_out: dict[str, str] = Field(default={}, description="Each column that is not used, and why.")
    parameters: Parameters
    support_vectors: int
    bounded_support_vectors: int | None = None
    margin: list[float | None] = Field(default=[], description="The geometric margin of each pair of classes.")
    certificate: FitCertificate | None = None
    split: Split | None = None
    validation: Validation | None = None
    importance: dict[str, float] | None = Field(
        default=None, description="Each column's share of the rise in held-out loss when it is shuffled, largest first."
    )
    tuning: Tuning | None = None
    warnings: list[str] = []
    data_hash: str | None = Field(default=None, description="SHA-256 of the training data.")
    library_version: str

    @property
    def converged(self) -> bool:
        """False if the fit stopped short. An imported model has no certificate and is taken as it is."""
        return self.certificate is None or self.certificate.converged

    @property
    def baseline_failure(self) -> str | None:
        """In words, how validation found the model no better than its baseline; None if it did not."""
        return self.validation.baseline_failure if self.validation else None


def machine_facts(machine: "Machine") -> dict[str, Any]:
    """The fields of a report that the machine alone decides."""
    certificate = machine.certificate and {name: _finite(value) for name, value in asdict(machine.certificate).items()}
    return {
        "type": machine.type,
        "n_features": machine.n_features,
        "support_vectors": len(machine.support),
        "bounded_support_vectors": int(machine.at_bound.sum()) if certificate else None,
        "margin": [_finite(margin) for margin in machine.margin.tolist()],
        "certificate": certificate,
        "library_version": _version(),
    }


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _version() -> str:
    return importlib.metadata.version("svmserve")
