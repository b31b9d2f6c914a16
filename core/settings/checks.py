"""Settings of the answer checks and of the sandbox that runs model-written code."""

from typing import Literal

from pydantic import Field, field_validator

from .section import Section


class SandboxSettings(Section):
    backend: Literal["auto", "landlock", "monty", "off"] = Field(
        default="auto",
        description="How code is confined; auto takes the first that works, and off runs no code.",
    )
    seconds: float = Field(default=5.0, gt=0, description="Processor time that one answer's code may take.")
    memory_mb: int = Field(default=512, ge=64, description="Memory that one answer's code may take, in MB.")
    workers: int | None = Field(default=None, ge=1, description="Answers run at once; null for cores + 1.")

    @field_validator("backend", mode="before")
    @classmethod
    def _bare_off(cls, value: object) -> object:
        """YAML reads an unquoted `off` as false."""
        return "off" if value is False else value

    @property
    def patience(self) -> float:
        """Seconds on the wall clock, which also ends code that sleeps or waits."""
        return 2 * self.seconds + 1


class CheckSettings(Section):
    custom: tuple[str, ...] = Field(
        default=(), description="Your own checks, each as file.py:function or package.module:function."
    )
    complexity: bool = Field(
        default=True, description="Measure the growth of code whose answer claims a complexity."
    )
    cross_session: bool = Field(
        default=True, description="Compare answers with claims that were verified earlier."
    )
    embedding_model: str = Field(
        default="Xenova/all-MiniLM-L6-v2", description="Sentence embedder that matches questions by meaning."
    )
    similarity: float = Field(
        default=0.9,
        gt=0,
        le=1,
        description="Least cosine similarity at which two questions can be one subject.",
    )
    least_trust: float = Field(
        default=0.5,
        gt=0,
        le=1,
        description="An earlier claim whose trust has decayed below this is not used.",
    )
    sandbox: SandboxSettings = Field(default=SandboxSettings(), description="Limits on model-written code.")
