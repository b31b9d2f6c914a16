"""The whole configuration file."""

from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, field_validator, model_validator

from ..fields import DEFAULT_FIELDS, FieldPolicy, field_name
from .agent import AgentSettings
from .calibrator import CalibratorSettings
from .checks import CheckSettings
from .models import DecodingSettings, EndpointSettings, ModelSettings, TrainSettings
from .pairs import LogSettings, PairSettings
from .promotion import GateSettings, RolloutSettings
from .routing import RoutingSettings
from .schedule import ScheduleSettings
from .section import Section, suggestion
from .serving import ServeSettings
from .suites import CollectSettings, SuiteSettings


class TrackingSettings(Section):
    uri: str | None = Field(default=None, description="Your MLflow server; null for SQLite in the workspace.")
    name: str = Field(
        default="verdigris",
        pattern=r"^[\w.-]+$",
        description="Of the experiment and of the registered model.",
    )


class TrafficSettings(Section):
    retention_days: float | None = Field(
        default=90, gt=0, description="The gateway's stored calls are deleted after this; null keeps them."
    )
    repairs: int = Field(
        default=200, ge=0, description="Most failed live prompts that a cycle seeks a right answer to."
    )
    calls_per_cycle: int = Field(
        default=50_000,
        ge=1,
        description="Most stored calls that a cycle checks: the latest, and older ones with feedback.",
    )


class Settings(Section):
    workspace: Path = Field(
        default=Path("runs/default"), description="Folder for all state, adapters and results."
    )
    database: str | None = Field(
        default=None,
        description="A postgresql:// URL, for several gateways; null for SQLite in the workspace.",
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
    serve: ServeSettings = Field(default=ServeSettings(), description="The gateway.")
    traffic: TrafficSettings = Field(default=TrafficSettings(), description="What the gateway stores.")
    calibrator: CalibratorSettings = Field(
        default=CalibratorSettings(), description="Learning from feedback where no check can decide."
    )
    routing: RoutingSettings = Field(default=RoutingSettings(), description="Specialists, and their arbiter.")
    agent: AgentSettings = Field(default=AgentSettings(), description="Improving between retrainings.")
    schedule: ScheduleSettings = Field(default=ScheduleSettings(), description="Running unattended.")
    endpoint: EndpointSettings = Field(
        default=EndpointSettings(), description="Calls to an OpenAI-compatible server."
    )
    tracking: TrackingSettings = Field(default=TrackingSettings(), description="Where runs are recorded.")
    fields: dict[str, FieldPolicy] = Field(
        default=dict(DEFAULT_FIELDS), description="Changes to the built-in fields, and fields of your own."
    )

    @field_validator("database")
    @classmethod
    def _postgres_without_password(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("postgresql", "postgres", "postgresql+psycopg"):
                raise ValueError("expected a URL such as postgresql://verdigris@127.0.0.1/verdigris.")
            if parts.password or "password" in parse_qs(parts.query):
                raise ValueError("settings files get shared. Put the password in PGPASSWORD or ~/.pgpass.")
            _ = parts.port  # Raises if it is no number.
        return url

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

    @model_validator(mode="after")
    def _routing_names_known_fields(self) -> Self:
        for name in self.routing.watched:
            if name not in self.fields:
                hint = suggestion(name, self.fields)
                raise ValueError(f'routing: unknown field "{name}". {hint} New ones go under "fields:".')
        return self
