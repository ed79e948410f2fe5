"""A report in words and figures, as the command line and the console both show it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from svmcore.report import Label, Metrics, Report

TYPES = {
    "svc": "C-SVC",
    "nu_svc": "nu-SVC",
    "svr": "epsilon-SVR",
    "nu_svr": "nu-SVR",
    "one_class": "one-class SVM",
}
METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "roc_auc": "ROC AUC",
    "log_loss": "Log-loss",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "flagged": "Flagged as anomalies",
}
SHARES = ("accuracy", "balanced_accuracy", "flagged")


@dataclass(frozen=True)
class Figure:
    """A metric, and what always giving the commonest label or the mean scores on the same rows."""

    value: str
    baseline: str | None

    def __str__(self) -> str:
        return f"{self.value} (baseline {self.baseline})" if self.baseline else self.value


def number(value: float) -> str:
    """Four significant digits, and no exponent for amounts such as prices."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def label(value: "Label") -> str:
    """A class as JSON and CSV spell it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def metrics(measured: "Metrics") -> dict[str, Figure]:
    """The overall metrics, then each class's precision and recall."""
    figures = overall(measured)
    for one in measured.per_class or ():
        for title, share in (("Precision", one.precision), ("Recall", one.recall)):
            figures[f"{title} of {label(one.label)}"] = Figure("-" if share is None else f"{share:.2%}", None)
    return figures


def overall(measured: "Metrics") -> dict[str, Figure]:
    """The metrics that apply to all the rows, by their titles, the headline one first."""
    figures = {}
    for name, title in METRICS.items():
        if (value := getattr(measured, name)) is not None:
            write = "{:.2%}".format if name in SHARES else number
            baseline = getattr(measured.baseline, name, None)
            figures[title] = Figure(write(value), None if baseline is None else write(baseline))
    return figures


def facts(report: "Report") -> dict[str, str]:
    """What was fitted, on what, and how well the solver did."""
    parameters, certificate, tuning = report.parameters, report.certificate, report.tuning
    kernel = re.sub(r"\d+\.\d{6,}(e[-+]\d+)?", lambda digits: f"{float(digits[0]):.4g}", parameters.kernel)
    found = {"Type": f"{TYPES[report.type]} ({report.type_reason})", "Kernel": kernel}
    if parameters.geometry != "standard":
        found["Geometry"] = f"learnt: {'a weight' if parameters.geometry == 'weighted' else 'a map'} for each column"
    if parameters.loss != "hinge":
        found["Loss"] = "squared hinge"
    for name in ("C", "nu", "epsilon"):
        if (value := getattr(parameters, name)) is not None:
            found[name] = "inf (hard margin)" if value == "inf" else number(value)
    if report.target is not None:
        found["Target"] = report.target
    if report.positive is not None:
        found["Positive class"] = label(report.positive)
    if threshold := report.threshold:
        found["Threshold"] = f"a probability of {threshold.probability:.3g}"
        found["Threshold"] += f", for {threshold.rule}" if "=" in threshold.rule else ""
    if report.rows is not None:
        unlabelled = (
            f", without {report.rows_without_target:,} that have no target" if report.rows_without_target else ""
        )
        found["Rows"] = f"{report.rows:,}{unlabelled}"
    found["Features"] = f"{report.n_features:,}"
    bounded = "" if report.bounded_support_vectors is None else f" ({report.bounded_support_vectors:,} at the bound)"
    found["Support vectors"] = f"{report.support_vectors:,}{bounded}"
    if certificate and not certificate.exact:
        found["Support vectors"] = f"{report.support_vectors:,} landmarks: not the exact SVM (max_vectors=all is)"
    if certificate:
        kind = "KKT gap" if certificate.exact else "relative duality gap"
        gap = "" if certificate.kkt_gap is None else f", {kind} {certificate.kkt_gap:.2g}"
        found["Converged"] = ("yes" if certificate.converged else "no") + gap
    if tuning:
        found["Tuned"] = f"{', '.join(tuning.best) or 'nothing'} for {tuning.metric}, {len(tuning.grid)} candidates"
    if leading := [(name, share) for name, share in (report.importance or {}).items() if share >= 0.01][:5]:
        found["Relies on"] = ", ".join(f"{name} {share:.0%}" for name, share in leading)
    if report.validation:
        found["Validation"] = report.validation.method
    if report.split and (report.validation or tuning):
        found["Split"] = f"{report.split.kind} ({report.split.reason})"
    return found
