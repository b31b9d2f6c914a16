"""How much evidence the gate and the rollout ask for."""

from typing import Literal

from pydantic import Field

from .section import Section


class GateSettings(Section):
    alpha: float = Field(
        default=0.05,
        gt=0,
        lt=0.5,
        description="Chance of promoting an equal model on the first try against a suite.",
    )
    min_problems: int = Field(
        default=30, ge=2, description="With fewer distinct problems, the gate is inconclusive."
    )
    brier_tolerance: float = Field(
        default=0.02, ge=0, le=1, description="Largest accepted rise in the Brier score."
    )
    overconfidence_tolerance: float = Field(
        default=0.20,
        ge=0,
        le=1,
        description="Largest accepted rise in how far mean confidence exceeds accuracy.",
    )
    contradiction_tolerance: float = Field(
        default=0.05, ge=0, le=1, description="Largest accepted rise in the adversarial contradiction rate."
    )
    slice_tolerance: float = Field(
        default=0.02,
        ge=0,
        le=1,
        description="A smaller loss of accuracy in a field or slice is no regression.",
    )


class RolloutSettings(Section):
    traffic: Literal["auto", "live", "replay"] = Field(
        default="auto",
        description="auto is live once a gateway has served, or if the suite needs labels, and else replay.",
    )
    shadow: bool = Field(
        default=False, description="Live rollouts begin in shadow: GREEN answers copies that no user sees."
    )
    feedback_seconds: float = Field(
        default=60, ge=0, description="How long a live answer waits for ground truth before it counts."
    )
    alpha: float = Field(
        default=0.05, gt=0, lt=0.5, description="Highest chance of promoting an equal model."
    )
    rollback_alpha: float = Field(
        default=0.05,
        gt=0,
        lt=0.5,
        description="Highest chance that any alarm rolls back a model that is no worse.",
    )
    canary_share: float = Field(
        default=0.05,
        gt=0,
        lt=0.5,
        description="GREEN's first and lowest share. BLUE keeps as much until it retires.",
    )
    canary_answers: int = Field(
        default=8, ge=1, description="Answers from GREEN before evidence changes anything."
    )
    promotion_answers: int = Field(
        default=30, ge=1, description="Fewest answers from each side before a promotion."
    )
    shift_rate: float = Field(
        default=1.0,
        gt=0,
        description="Most that the share moves in 100 requests, divided by the field's penalty.",
    )
    max_step: float = Field(default=0.2, gt=0, le=1, description="Most that the share moves in one step.")
    contradiction_ratio: float = Field(
        default=1.5,
        ge=1,
        description="Roll back when GREEN's contradiction rate is clearly over BLUE's times this.",
    )
    error_ratio: float = Field(
        default=1.5,
        ge=1,
        description="Roll back when GREEN's rate of failed calls is clearly over BLUE's times this.",
    )
    latency_ratio: float = Field(
        default=1.5,
        ge=1,
        description="Roll back when GREEN's typical latency is clearly over BLUE's times this.",
    )
    deadline_requests: int = Field(
        default=5000, ge=1, description="Withdraw GREEN if unproven after this many requests."
    )
    deadline_hours: float = Field(
        default=168, gt=0, description="Withdraw GREEN if unproven after this many hours."
    )
    cooldown_requests: int = Field(
        default=500, ge=0, description="Requests after a promotion before BLUE may retire."
    )
    cooldown_hours: float = Field(
        default=24, ge=0, description="Hours after a promotion before BLUE may retire."
    )
