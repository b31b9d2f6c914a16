"""What the agent layer does between retrainings. All of it is off by default."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from .section import Section

Trait = Literal["caution", "rigour", "curiosity", "creativity", "assertiveness"]
_Share = Annotated[float, Field(ge=0, le=1)]
_FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class CorrectionSettings(Section):
    enabled: bool = Field(default=False, description="Add verified answers to questions that went wrong.")
    tokens: int = Field(default=256, ge=1, description="Most tokens that they add to a prompt.")
    similarity: float = Field(
        default=0.7, gt=0, le=1, description="Least cosine similarity of a corrected question to this one."
    )
    related: int = Field(
        default=0, ge=0, le=20, description="Corrections of other, similar questions to show as examples."
    )
    shared: bool = Field(
        default=False, description="Give an answer that is a bare number to every user who asks the same."
    )


class ReasoningSettings(Section):
    strategy: (
        Literal["chain_of_thought", "plan_and_execute", "tree_of_thought", "self_consistency"] | None
    ) = Field(default=None, description="How to think before answering; null answers at once.")
    max_steps: int = Field(default=3, ge=1, le=20, description="Most steps of a chain, a plan or a tree.")
    step_tokens: int = Field(default=128, ge=1, description="Most tokens of one step.")
    samples: int = Field(default=3, ge=2, le=64, description="Answers that vote, or branches at each step.")
    temperature: float = Field(default=0.7, gt=0, le=2, description="Of those answers and branches.")
    show: bool = Field(default=False, description="Return the reasoning beside the answer.")
    verify: bool = Field(default=False, description="Check the answer first, and revise it once if it fails.")


class ReflectionSettings(Section):
    enabled: bool = Field(default=False, description="Judge each answer before it is given.")
    dimensions: tuple[str, ...] = Field(
        default=(), description="What the model scores itself on where no check decides, such as accuracy."
    )
    classifier: str | None = Field(
        default=None, description="An ONNX text classifier, as a folder or hub name, that also scores it."
    )
    classifier_label: int = Field(default=1, ge=0, description="The number of its class of good answers.")
    threshold: float = Field(default=0.7, ge=0, le=1, description="Least mean score of a good answer.")
    action: Literal["revise", "retry", "escalate", "acknowledge"] = Field(
        default="revise", description="What to do about an answer that fails or scores too low."
    )
    attempts: int = Field(default=2, ge=1, le=10, description="Most revisions or retries.")
    escalate_to: str | None = Field(
        default=None, description="The upstream's name for the model that takes escalated requests."
    )
    acknowledgement: str = Field(
        default="I am not sure of this answer. Please check it.", description="What acknowledge adds."
    )


class MemorySettings(Section):
    kinds: tuple[Literal["semantic", "episodic", "working", "graph"], ...] = Field(
        default=(), description="What to remember for each user: semantic, episodic, working, graph."
    )
    tokens: int = Field(default=384, ge=1, description="Most tokens that memories add to a prompt.")
    recalled: int = Field(default=4, ge=1, le=100, description="Most memories of each kind in a prompt.")
    similarity: float = Field(
        default=0.35, ge=0, le=1, description="Least cosine similarity of a memory to the question."
    )
    capacity: int = Field(default=10, ge=1, le=1000, description="Items in a session's working memory.")
    consolidate_days: float = Field(
        default=30, gt=0, description="Events this old become facts if they are important, or are dropped."
    )
    importance: float = Field(default=0.6, ge=0, le=1, description="Least importance of an event that stays.")
    extract: bool = Field(
        default=False, description="Have the model draw facts and relations from what users said."
    )

    @model_validator(mode="after")
    def _extraction_has_a_source(self) -> Self:
        if self.extract and not ("episodic" in self.kinds and {"semantic", "graph"} & set(self.kinds)):
            raise ValueError("extract reads episodes. List episodic in kinds, with semantic or graph.")
        return self


class PromptSettings(Section):
    core: Annotated[str, AfterValidator(str.strip)] = Field(
        default="", description="Your fixed rules, added to the system message of every answer."
    )
    tokens: int = Field(default=256, ge=1, description="Most tokens of an evolved prompt.")
    candidates: int = Field(default=8, ge=0, le=64, description="Failures that the model drafts a rule from.")


class LearningSettings(Section):
    enabled: bool = Field(default=False, description="Draw lessons for each identity, and test them.")
    every: int = Field(
        default=20, ge=2, le=1000, description="Judged answers to a review, and to a step of the personality."
    )
    lessons: int = Field(default=4, ge=1, le=20, description="Most lessons of an identity or a persona.")
    alpha: float = Field(
        default=0.05, gt=0, le=0.2, description="Most chance that a useless one wins a trial."
    )
    trial_tasks: int = Field(default=100, ge=20, le=2000, description="A trial not won by then is lost.")
    cold_share: float = Field(default=0.1, ge=0.05, le=1, description="Share of plans that ignore memory.")


class TraitSettings(Section):
    enabled: bool = Field(default=False, description="Let skill and personality follow judged answers.")
    bounds: dict[str, dict[Trait, tuple[_Share, _Share]]] = Field(
        default={}, description="By field, such as {law: {caution: [0.8, 0.95]}}."
    )

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if any(low > high for field in self.bounds.values() for low, high in field.values()):
            raise ValueError("bounds go from low to high. Turn them round.")
        return self


class GoalSettings(Section):
    task: str = Field(min_length=1, description="What the model is to write.")
    every_hours: float | None = Field(default=None, gt=0, description="How often; null is once.")
    tests: tuple[str, ...] = Field(default=(), description="Python asserts that the file must pass.")
    json_schema: dict[str, Any] | None = Field(default=None, description="A schema that the file must fit.")


class AgentSettings(Section):
    corrections: CorrectionSettings = Field(
        default=CorrectionSettings(), description="Not repeating a mistake."
    )
    reasoning: ReasoningSettings = Field(
        default=ReasoningSettings(), description="Thinking before answering."
    )
    reflection: ReflectionSettings = Field(
        default=ReflectionSettings(), description="Judging an answer before it is given."
    )
    memory: MemorySettings = Field(default=MemorySettings(), description="What users said before.")
    prompt: PromptSettings = Field(default=PromptSettings(), description="What `verdigris evolve` proposes.")
    learning: LearningSettings = Field(
        default=LearningSettings(), description="Lessons from checked answers."
    )
    traits: TraitSettings = Field(default=TraitSettings(), description="Skill and personality.")
    goals: dict[_FileName, GoalSettings] = Field(
        default={}, description="Files for scheduled runs to write, such as {faq.md: {task: Write a FAQ.}}."
    )
