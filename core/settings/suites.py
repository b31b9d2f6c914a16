"""Which tasks BLUE is asked, and which the gate and the rollout judge on."""

from typing import Self

from pydantic import Field, model_validator

from .section import Section


class SuiteSettings(Section):
    source: str = Field(
        min_length=1,
        description="arithmetic, python_expressions, logs (your own), a file or a hub name.",
    )
    field: str | None = Field(default=None, description="Replaces the field of the suite's tasks.")
    all_prompts: bool = Field(
        default=False,
        description="With logs, also take prompts with no reference or tests, for checks.custom to judge.",
    )
    instruction: str | None = Field(
        default=None, description="System prompt; generated suites have one of their own."
    )
    claims: bool = Field(
        default=True, description="Also ask with a false and a true claim, where the answer is a number."
    )
    largest_number: int = Field(
        default=40, ge=20, le=10**9, description="Of a generated suite: how hard it is."
    )
    collect: int = Field(
        default=200, ge=0, description="Training problems in each cycle, before curiosity moves them."
    )
    development: int = Field(
        default=40, ge=0, description="Problems that each model's confidence is fitted on."
    )
    evaluation: int = Field(default=200, ge=0, description="Problems that the gate judges on.")
    final: int = Field(
        default=0, ge=0, description="Problems that no cycle sees. Set it before the first cycle."
    )
    held_out: bool = Field(
        default=False, description="Never train on this suite, so all of it can be judged on."
    )

    @model_validator(mode="before")
    @classmethod
    def _held_out_collects_nothing(cls, given: object) -> object:
        return {"collect": 0} | given if isinstance(given, dict) and given.get("held_out") else given

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.held_out and self.collect:
            raise ValueError("a held_out suite is never trained on. Remove its collect.")
        if self.all_prompts and self.source != "logs":
            raise ValueError('all_prompts is for the source "logs". Any other gives all its tasks.')
        return self


class CollectSettings(Section):
    curiosity: float = Field(
        default=0.5, ge=0, le=0.9, description="Share of training problems that go to BLUE's weak subjects."
    )
    samples: int = Field(
        default=1, ge=0, description="Further samples for a problem with no passing neutral answer."
    )
    temperature: float = Field(default=0.7, gt=0, description="Of those samples. First answers are greedy.")
    retry: bool = Field(
        default=True, description="If those fail too, ask again with the evidence, then mend the result."
    )
