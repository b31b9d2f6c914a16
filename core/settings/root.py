"""The whole configuration file."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from ..fields import DEFAULT_FIELDS, FieldPolicy, field_name
from .checks import CheckSettings
from .models import DecodingSettings, EndpointSettings, ModelSettings, TrainSettings
from .pairs import LogSettings, PairSettings
from .promotion import GateSettings, RolloutSettings
from .section import Section
from .suites import CollectSettings, SuiteSettings


class TrackingSettings(Section):
    uri: str | None = Field(default=None, description="Your MLflow server; null for SQLite in the workspace.")
    name: str = Field(
        default="verdigris",
        pattern=r"^[\w.-]+$",
        description="Of the experiment and of the registered model.",
    )


class Settings(Section):
    workspace: Path = Field(
        default=Path("runs/default"), description="Folder for all state, adapters and results."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Of the tasks, the sampling and the training.")
    model: ModelSettings = Field(default=ModelSettings(), description="The model to improve.")
    logs: LogSettings = Field(default=LogSettings(), description="What your model has answered.")
    suites: tuple[SuiteSettings, ...] = Field(
        default=(), description="Tasks to collect mistakes on and to judge on."
    )
    decoding: DecodingSettings = Field(default=DecodingSettings(), description="How answers are generated.")
    collect: CollectSettings = Field(
        default=CollectSettings(), description="How better answers are looked for."
    )
    checks: CheckSettings = Field(default=CheckSettings(), description="How answers are judged.")
    pairs: PairSettings = Field(default=PairSettings(), description="How verdicts become preference pairs.")
    train: TrainSettings = Field(default=TrainSettings(), description="How GREEN is trained.")
    gate: GateSettings = Field(
        default=GateSettings(), description="What GREEN must show before it gets traffic."
    )
    rollout: RolloutSettings = Field(
        default=RolloutSettings(), description="What GREEN must show under traffic."
    )
    endpoint: EndpointSettings = Field(
        default=EndpointSettings(), description="Calls to an OpenAI-compatible server."
    )
    tracking: TrackingSettings = Field(default=TrackingSettings(), description="Where runs are recorded.")
    fields: dict[str, FieldPolicy] = Field(
        default=dict(DEFAULT_FIELDS), description="Changes to the built-in fields, and fields of your own."
    )

    @field_validator("fields", mode="before")
    @classmethod
    def _over_the_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict | None):
            return given
        merged: dict[str, Any] = dict(DEFAULT_FIELDS)
        for spelling, policy in (given or {}).items():
            name = field_name(str(spelling))
            changes_known = name in DEFAULT_FIELDS and isinstance(policy, dict)
            merged[name] = DEFAULT_FIELDS[name].model_dump() | policy if changes_known else policy
        return merged
