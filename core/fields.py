"""Fields of work, and how much a mistake costs in each."""

import math
import re
from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from .errors import InputError
from .settings.section import Section, suggestion


class FieldPolicy(Section):
    w_e: float = Field(ge=0, le=1, description="Weight of efficacy in utility.")
    w_c: float = Field(ge=0, le=1, description="Weight of consistency in utility.")
    w_k: float = Field(ge=0, le=1, description="Weight of curiosity in utility.")
    penalty: float = Field(gt=0, description="Cost of a mistake, and the weight of the field's pairs.")
    c_min: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Least calibrated confidence, where routing.unsure names the field.",
    )
    curiosity_growth: float = Field(
        default=0.08, ge=0, description="How fast curiosity grows for a subject that gets nothing new."
    )
    human_baseline: float = Field(
        default=0.65, gt=0, le=1, description="Pass rate at which efficacy is one half."
    )
    memory_years: float | None = Field(
        default=3.0,
        gt=0,
        description="Time constant of trust in a verified claim; null for proofs, which keep.",
    )

    @model_validator(mode="after")
    def _weights_sum_to_one(self) -> Self:
        if not math.isclose(total := self.w_e + self.w_c + self.w_k, 1):
            raise ValueError(f"w_e, w_c and w_k add up to {total:g}. Make them add up to 1.")
        return self

    @property
    def delta(self) -> float:
        """The least gain in utility that earns a promotion."""
        return 0.05 / self.penalty

    @property
    def tau(self) -> float:
        """Softmax temperature of the traffic shift: higher stakes move traffic more slowly."""
        return 0.1 * self.penalty


Fields = Mapping[str, FieldPolicy]

_COLUMNS = ("w_e", "w_c", "w_k", "penalty", "memory_years", "curiosity_growth", "c_min")
_TABLE = {
    "surgery": (0.20, 0.70, 0.10, 10, 0.5, 0, 0.95),
    "aviation": (0.20, 0.70, 0.10, 10, 0.5, 0, 0.95),
    "law": (0.30, 0.60, 0.10, 5, 3, 0.02, 0.85),
    "structural_engineering": (0.40, 0.50, 0.10, 4, 10, 0.03, 0.80),
    "mathematics": (0.50, 0.40, 0.10, 3, None, 0.06, 0.75),
    "software_engineering": (0.55, 0.35, 0.10, 2, 0.5, 0.08, 0.70),
    "stem_research": (0.50, 0.30, 0.20, 2, 3, 0.12, 0.65),
    "education": (0.50, 0.30, 0.20, 1.5, 3, 0.1, 0.60),
    "general": (0.50, 0.35, 0.15, 1.5, 3, 0.08, 0.50),
    "art": (0.80, 0.10, 0.10, 1, 10, 0.15, 0.10),
    "creative_writing": (0.80, 0.05, 0.15, 1, 10, 0.15, 0.05),
}
DEFAULT_FIELDS: Fields = {
    name: FieldPolicy.model_validate(dict(zip(_COLUMNS, row, strict=True))) for name, row in _TABLE.items()
}


def field_name(spelling: str) -> str:
    """`Software Engineering` and `software-engineering` are one field."""
    return re.sub(r"[\s_-]+", "_", spelling.strip().lower())


def unknown_field(name: str, fields: Fields) -> str:
    return f'unknown field "{name}". {suggestion(name, fields)} New ones go under "fields:".'


def policy_for(name: str, fields: Fields) -> FieldPolicy:
    if name not in fields:
        raise InputError(unknown_field(name, fields))
    return fields[name]


def blend(probabilities: Mapping[str, float], fields: Fields) -> FieldPolicy:
    """The policy of a question that may be of several fields. A claim keeps as long as in the briefest."""
    shares = [(chance / sum(probabilities.values()), fields[name]) for name, chance in probabilities.items()]
    years = min((each.memory_years for _, each in shares if each.memory_years), default=None)
    means = {
        name: sum(share * getattr(policy, name) for share, policy in shares)
        for name in FieldPolicy.model_fields.keys() - {"memory_years"}
    }
    return shares[0][1].model_copy(update=means | {"memory_years": years})
