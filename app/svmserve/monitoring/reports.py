"""What /monitor and /feedback answer."""

from datetime import datetime

from pydantic import BaseModel, Field

from svmcore.report import Metrics


class Bin(BaseModel):
    label: str = Field(description="A range of values, a level, a word or a class.")
    training: float | None = Field(description="Its share of the training rows that have a value.")
    traffic: float = Field(description="Its share of the scored rows that have a value.")


class Drift(BaseModel):
    """One input column, or the predictions, against training."""

    name: str
    kind: str
    rows: int
    drifted: bool = Field(default=False, description="Whether statistic is 0.2 or more, and p_value 0.01 or less.")
    statistic: float | None = Field(
        default=None,
        description="The gap between a share of the training rows and that share of the traffic, in standard "
        "deviations. Null where nothing can be compared.",
    )
    p_value: float | None = Field(
        default=None, description="At most the chance of so clear a gap, anywhere in the report, with no drift."
    )
    missing: float = Field(default=0.0, description="The share of the rows with no value.")
    unseen: float = Field(default=0.0, description="The share with a new level, or with text of no known word.")
    out_of_range: float = Field(default=0.0, description="The share outside the trained range.")
    bins: list[Bin] = []


class Disagreement(BaseModel):
    """The live version against its canary or shadow, on the same rows."""

    live: int
    canary: int
    rows: int
    disagreement: float | None = Field(description="The share of the rows whose labels differ.")
    mean_difference: float | None = Field(description="For regressors: the canary's prediction less the live one's.")
    mean_absolute_difference: float | None
    failed: int = Field(description="The requests that one of the two refused.")
    dropped: int = Field(description="The requests that were not compared, for want of time or room.")


class Period(BaseModel):
    start: datetime
    seconds: int
    rows: int


class MonitorReport(BaseModel):
    model: str
    version: int
    since: datetime = Field(description="As asked for, or earlier where a stored period straddles that time.")
    until: datetime = Field(description="As asked for, or later where a stored period straddles that time.")
    rows: int
    profile: bool = Field(description="Whether the version has a profile of its training data to compare with.")
    training_rows: int | None = Field(description="How many training rows the profile counts.")
    drifted: bool = Field(description="Whether any column has, or the predictions have.")
    columns: list[Drift] = Field(description="In input order.")
    predictions: Drift | None
    canary: Disagreement | None = Field(description="The latest comparison that this version was a side of.")
    timeline: list[Period] = Field(description="The stored periods that have rows, oldest first.")
    unlogged: int = Field(description="The rows that the prediction log had to drop.")
    warnings: list[str]


class VersionMetrics(BaseModel):
    version: int
    metrics: Metrics


class Feedback(BaseModel):
    model: str
    labels: int = Field(description="The different ids that came with a target.")
    matched: int = Field(description="Those of them that some version answered.")
    unknown: list[str] = Field(description="The first 20 of the others.")
    results: list[VersionMetrics] = Field(description="Of each version's latest answer for each id.")
    warnings: list[str]
