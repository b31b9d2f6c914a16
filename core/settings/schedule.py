"""When cycles run, and what they may spend."""

import re
from datetime import timedelta, tzinfo
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from .section import Section

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class BudgetSettings(Section):
    cycles: int | None = Field(default=None, ge=0, description="Most cycles a day that go on to train.")
    calls: int | None = Field(default=None, ge=0, description="Most answers a day that cycles ask for.")
    tokens: int | None = Field(default=None, ge=0, description="Most tokens a day, in and out, in those.")
    hours: float | None = Field(default=None, ge=0, description="Most hours a day that cycles run for.")
    cost: float | None = Field(default=None, ge=0, description="Most cost a day, at the two prices below.")
    price_per_hour: float = Field(default=0, ge=0, description="Of the machine, in your currency.")
    price_per_million_tokens: float = Field(default=0, ge=0, description="In the same currency.")

    @model_validator(mode="after")
    def _cost_has_a_price(self) -> Self:
        if self.cost is not None and not (self.price_per_hour or self.price_per_million_tokens):
            raise ValueError("cost would never be reached. Set price_per_hour or price_per_million_tokens.")
        return self


class ScheduleSettings(Section):
    min_new_pairs: int = Field(
        default=20, ge=1, description="`verdigris cycle` trains on this many pairs that no cycle trained on."
    )
    every: str = Field(default="1h", description="Interval of `verdigris schedule`: 90s, 30m, 6h or 1d.")
    cron: str | None = Field(default=None, description='In place of the interval, such as "0 3 * * 1-5".')
    timezone: str | None = Field(
        default=None,
        description="Of cron and of the budget's day, such as Europe/Oslo; null is the system's.",
    )
    budget: BudgetSettings = Field(
        default=BudgetSettings(), description="Daily limits of `verdigris cycle`; null is no limit."
    )

    @property
    def interval(self) -> timedelta:
        return timedelta(seconds=int(self.every[:-1]) * _UNIT_SECONDS[self.every[-1]])

    @property
    def zone(self) -> tzinfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None

    @field_validator("every", mode="before")
    @classmethod
    def _is_an_interval(cls, text: object) -> object:
        if not re.fullmatch(r"[1-9][0-9]{0,4}[smhd]", str(text)):
            raise ValueError("expected a whole number and a unit, such as 90s, 30m, 6h or 1d.")
        return text

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError(f'unknown time zone "{name}". Give one such as UTC or Europe/Oslo.') from error
