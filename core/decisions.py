"""The frozen records of the gate and the rollout."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .records import Prediction, Probability, Record

Decision = Literal["promote", "reject", "inconclusive"]
CriterionStatus = Literal["met", "failed", "undecided"]
Phase = Literal["canary", "shift", "promoted", "retired", "rolled_back"]
Side = Literal["blue", "green"]


class Interval(Record):
    low: float
    high: float
    level: float
    """Two-sided coverage, such as 0.95."""


class Estimate(Record):
    value: float
    interval: Interval


class Criterion(Record):
    name: str
    figure: float
    interval: Interval
    threshold: float
    status: CriterionStatus
    reason: str
    p_value: float | None = None
    items_needed: int | None = None
    """When undecided: the size of suite that would probably settle it."""


class Comparison(Record):
    """One row of the BLUE against GREEN table. The difference is GREEN minus BLUE, item by item."""

    name: str
    items: int
    blue: Estimate
    green: Estimate
    difference: Estimate


class GateDecision(Record):
    decision: Decision
    reasons: tuple[str, ...]
    criteria: tuple[Criterion, ...]
    comparisons: tuple[Comparison, ...]
    items_needed: int | None = None
    """When inconclusive: the size of the whole suite, these items included, that would probably settle it."""
    warnings: tuple[str, ...] = ()
    items: int
    problems: int
    attempt: int
    alpha: float
    """The level that this attempt was tested at."""


class Observation(Record):
    """The outcome of one request during a rollout."""

    side: Side
    green_probability: Probability
    """The chance of GREEN when the side was drawn, whichever side then served."""
    utility: Probability
    contradiction: bool = False
    error: bool = False
    """The call failed. It counts as utility 0 for the side that was drawn."""
    latency: Annotated[float, Field(ge=0)] | None = None
    """In seconds."""
    cluster: str | None = None
    """The user or session, when all its requests share one draw."""
    prediction: Prediction | None = None
    """If no check decides. `utility` is then what a right answer earns: `answer_utility(True, 0, policy)`.
    A label goes here alone, and never into `utility` or `contradiction`."""

    @model_validator(mode="after")
    def _side_was_possible(self) -> Self:
        if self.green_probability == (0 if self.side == "green" else 1):
            raise ValueError(f"{self.side} cannot serve at green_probability {self.green_probability:g}.")
        return self


class RunningMean(Record):
    value: float = 0.0
    count: int = 0


class Evidence(Record):
    """All that a rollout remembers of its traffic. Its size is bounded."""

    log_wealth: tuple[tuple[float, ...], ...]
    """A row for each sequential test, and a column for each size of bet."""
    draws: int = 0
    green_draws: int = 0
    utility: RunningMean = RunningMean()
    log_latency: RunningMean = RunningMean()
    gain_sum: float = 0.0
    gain_weight: float = 0.0
    seen_clusters: str = ""
    """A bitmap in base 64, by a hash of the cluster's name."""
    recent_clusters: tuple[int, ...] = ()
    labels: int = 0
    missing_labels: int = 0
    """Asked for and never given."""
    unknown_blue: int = 0
    unknown_green: int = 0
    """Draws with neither a check nor a label."""
    label_noise: float = 0.0
    """The variance that sampling the labels adds to `gain_sum`."""
    lenient_wealth: tuple[float, ...] | None = None
    """Of the test that GREEN is worse, if missing labels counted for GREEN. None while none is missing."""


class RolloutState(Record):
    phase: Phase
    share: Probability
    """The chance with which the next request goes to GREEN."""
    reason: str
    withdrawn: bool = False
    """Rolled back for want of evidence, and not because of it."""
    hold: Literal["paused", "shadow"] | None = None
    """While held, the share stays and only an alarm ends the rollout. In shadow, no user sees GREEN."""
    evidence: Evidence
    early: Evidence | None = None
    """Of live traffic, as it stood before any feedback. The alarms that need none listen to this."""
    started_at: float
    """The deadlines count from here, and from `started_requests`."""
    started_requests: int = 0
    phase_started_at: float
    phase_started_requests: int = 0
    early_requests: int = 0
    requests: int = 0
    green_requests: int = 0
    gain: float = 0.0
    """Estimated utility of GREEN minus BLUE. It moves traffic, and decides nothing."""
    proof: float = 1.0
    """The e-value for "GREEN is better". Promotion needs 1 / alpha."""

    @property
    def phase_in_words(self) -> str:
        return "withdrawn" if self.withdrawn else self.phase.replace("_", " ")

    @property
    def decided(self) -> bool:
        return self.phase not in ("canary", "shift")

    @property
    def is_over(self) -> bool:
        return self.phase in ("retired", "rolled_back")
