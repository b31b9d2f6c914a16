"""How questions reach specialists."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ..fields import field_name
from ..hashing import digest
from .section import Section
from .serving import ServerSettings


class SpecialistSettings(ServerSettings):
    field: str = Field(min_length=1, description="The field that it answers.")
    url: str | None = Field(
        default=None, description="An endpoint of its own; null for an adapter that its own cycle trains."
    )

    @field_validator("field")
    @classmethod
    def _one_spelling(cls, field: str) -> str:
        if field_name(field) == "general":
            raise ValueError("the general model is always there. List only the others.")
        return field_name(field)


def endpoint_name(server: ServerSettings) -> str:
    """In place of a version's. Clients see it, so it does not give the address away."""
    return f"endpoint-{digest(server.url, server.model)[:12]}"


class RoutingSettings(Section):
    specialists: tuple[SpecialistSettings, ...] = Field(
        default=(), description="Fields with a model of their own, such as [mathematics, law]."
    )
    fan_out: Literal["ambiguous", "always", "never"] = Field(
        default="ambiguous", description="Which questions several specialists answer."
    )
    clear: float = Field(
        default=0.8, gt=0, lt=1, description="A question is ambiguous if no field is this probable."
    )
    most_specialists: int = Field(default=3, ge=2, description="Most that answer one question.")
    wait_seconds: float = Field(
        default=30, gt=0, description="Longest wait for the others once one has answered, and for values."
    )
    checks: bool = Field(default=True, description="Whether the arbiter checks answers before it selects.")
    gamma: float = Field(
        default=1.0, ge=0, description="A mean transfer t scales the next training by exp(-gamma t)."
    )
    least_weight: float = Field(default=0.5, gt=0, le=1, description="Lower bound of that scale.")
    unsure: dict[str, Literal["abstain", "escalate"]] = Field(
        default={}, description="What a field does under its c_min, such as {law: abstain}."
    )
    stronger: ServerSettings = Field(default=ServerSettings(), description="The model to escalate to.")
    abstention: str = Field(
        default="I cannot answer this reliably.", min_length=1, description="The reply that abstains."
    )

    @field_validator("specialists", mode="before")
    @classmethod
    def _a_name_is_enough(cls, given: object) -> object:
        if not isinstance(given, list):
            return given
        return [{"field": each} if isinstance(each, str) else each for each in given]

    @field_validator("unsure")
    @classmethod
    def _one_spelling(cls, unsure: dict[str, str]) -> dict[str, str]:
        return {field_name(field): action for field, action in unsure.items()}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if "escalate" in self.unsure.values() and not self.stronger.url:
            raise ValueError("there is no model to escalate to. Set routing.stronger.url.")
        if len(set(self.fields)) < len(self.fields):
            raise ValueError("a field has one specialist. Remove the repeated one.")
        return self

    @property
    def fields(self) -> list[str]:
        return [each.field for each in self.specialists]

    @property
    def watched(self) -> list[str]:
        """The fields whose confidence is calibrated apart. With none, routing is off."""
        named = [*self.fields, *self.unsure]
        return list(dict.fromkeys(["general", *named])) if named else []

    @property
    def trained(self) -> list[str]:
        """The fields that have a cycle."""
        return [each.field for each in self.specialists if each.url is None]
