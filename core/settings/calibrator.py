"""How signals are turned into a probability of being right."""

from typing import Literal, Self

from pydantic import Field, model_validator

from .section import Section


class FeedbackColumns(Section):
    rating: str = Field(default="", description="The column that holds the user's acceptance, if any.")
    worst_rating: float = Field(default=0, description="The rating that means thumbs down, such as 1 star.")
    best_rating: float = Field(default=1, description="The rating that means thumbs up, such as 5 stars.")
    correct: str = Field(default="", description="The column that says whether the answer was right, if any.")
    signals: tuple[str, ...] = Field(default=(), description="Columns of numbers that are your own signals.")

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.worst_rating == self.best_rating:
            raise ValueError("worst_rating and best_rating must differ.")
        return self


class CalibratorSettings(Section):
    enabled: bool = Field(default=True, description="Use it, from the first rating or label on.")
    columns: FeedbackColumns = Field(default=FeedbackColumns(), description="Feedback in your own logs.")
    reask_seconds: float = Field(
        default=600, ge=0, description="Asking much the same again within this time counts as re-asking."
    )
    prior: dict[str, float] = Field(
        default={},
        description="Weights to assume before any label, by signal, in place of the built-in ones.",
    )
    random_share: float = Field(
        default=0.1, gt=0, le=1, description="Least share of the offered labels that is chosen at random."
    )
    label_share: float = Field(
        default=0.2,
        gt=0,
        le=1,
        description="Of the answers that no check decides, the share that the gate and canary have labelled.",
    )
    label_hours: float = Field(
        default=72, ge=0, description="How long a gate or canary waits for a label that it asked for."
    )
    min_labels: int = Field(
        default=30, ge=0, description="Labelled answers that must have a signal before it may make pairs."
    )
    pair_margin: float = Field(
        default=0.25, gt=0, le=1, description="Least lead of chosen over rejected, in chance of being right."
    )
    on_overturn: Literal["roll_back", "report"] = Field(
        default="roll_back", description="What to do when a refit shows that the serving version is worse."
    )
    refit_minutes: float = Field(
        default=10, gt=0, description="A running gateway refits this often, if labels have come."
    )
    window: int = Field(
        default=5000,
        ge=100,
        description="A refit reads this many of the latest answers, and of the labels.",
    )
