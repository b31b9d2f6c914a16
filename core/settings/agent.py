"""What the agent layer does between retrainings. All of it is off by default."""

from typing import Literal, Self

from pydantic import Field, model_validator

from .section import Section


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
    show: bool = Field(default=False, description="Return the reasoning, as reasoning_content.")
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
