"""Feedback as clients may spell it."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictFloat, field_validator, model_validator

from ...core.live import Feedback
from ...core.settings.section import Section
from ...data.readers.values import label

_RATINGS = {"up": 1.0, "thumbs_up": 1.0, "good": 1.0, "down": 0.0, "thumbs_down": 0.0, "bad": 0.0}
Words = Annotated[str, Field(pattern=r"\S", max_length=100_000)]
Name = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class FeedbackForm(Section):
    id: Name
    rating: Annotated[StrictFloat, Field(ge=0, le=1)] | None = None
    correction: Words | None = None
    correct: StrictBool | None = None
    reference: Words | None = None
    tests: Annotated[tuple[Words, ...], Field(min_length=1, max_length=1000)] | None = None
    signals: Annotated[dict[Name, float], Field(min_length=1, max_length=32)] | None = None

    @field_validator("rating", mode="before")
    @classmethod
    def _thumbs(cls, rating: Any) -> Any:
        if not isinstance(rating, str):
            return float(rating) if isinstance(rating, bool) else rating
        if (known := _RATINGS.get(rating.strip().lower())) is None:
            raise ValueError('expected "up", "down" or a number from 0 to 1.')
        return known

    @field_validator("reference", mode="before")
    @classmethod
    def _number_as_text(cls, reference: Any) -> Any:
        return label(reference) if type(reference) in (int, float) else reference

    @field_validator("tests", mode="before")
    @classmethod
    def _one_or_many(cls, tests: Any) -> Any:
        return [tests] if isinstance(tests, str) else tests

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.feedback == Feedback():
            raise ValueError(f"the feedback is empty. Give one of: {', '.join(Feedback.model_fields)}.")
        return self

    @property
    def feedback(self) -> Feedback:
        return Feedback.model_validate(self.model_dump(exclude={"id"}))
