"""How signals are turned into a probability of being right."""

from pydantic import Field

from .section import Section


class CalibratorSettings(Section):
    reask_seconds: float = Field(
        default=600, ge=0, description="Asking much the same again within this time counts as re-asking."
    )
    prior: dict[str, float] = Field(
        default_factory=dict[str, float],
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
