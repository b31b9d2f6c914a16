"""The frozen records of live traffic."""

from typing import Annotated, Self

from pydantic import Field

from .decisions import RolloutState, Side
from .records import Interaction, ModelVersion, Probability, Record, Verdict


class Feedback(Record):
    """What is learnt of an answer afterwards. `correct`, `reference` and `tests` are ground truth."""

    rating: Probability | None = None
    """An opinion, from 0 for thumbs down to 1 for thumbs up."""
    correction: str | None = None
    correct: bool | None = None
    reference: str | None = None
    tests: tuple[str, ...] | None = None
    signals: dict[str, float] | None = None
    """The user's own measures, by name."""

    @property
    def has_truth(self) -> bool:
        return self.correct is not None or self.reference is not None or bool(self.tests)

    def over(self, earlier: "Feedback | None") -> Self:
        """What this leaves out stays as it was."""
        if earlier is None:
            return self
        signals = (earlier.signals or {}) | (self.signals or {})
        given = earlier.model_dump() | self.model_dump(exclude_none=True)
        return self.model_validate(given | {"signals": signals or None})


class Draw(Record):
    """The coin that gave a request to one side of a rollout."""

    rollout: int
    side: Side
    green_probability: Probability
    cluster: str | None = None
    """The user or session, when all its requests share one draw."""
    shadow: bool = False
    """Both sides answered, and the coin chose which answer counts."""


class Served(Record):
    """One call to the gateway."""

    interaction: Interaction
    """`model` and `response` are of the version that answered, which after a failure is not the one drawn."""
    time: float
    """When the request arrived."""
    user: str | None = None
    draw: Draw | None = None
    failed: bool = False
    """The side that was drawn gave no whole answer."""
    latency: Annotated[float, Field(ge=0)] | None = None
    copy_of: str | None = None
    """On an answer that no user saw, such as GREEN's in shadow: the id of the one that was given."""
    has_media: bool = False
    """The prompt holds a placeholder for an image or a sound, so it cannot be trained on."""
    mean_logprob: float | None = None


class Logged(Record):
    """A stored call, with all that is known of it by now."""

    served: Served
    feedback: Feedback | None = None
    verdict: Verdict | None = None
    """Of the checks alone: see `with_truth`."""
    changed: float

    @property
    def interaction(self) -> Interaction:
        """With the references, tests and corrections that came later."""
        known = {"correction", "reference", "tests"}
        later = self.feedback.model_dump(include=known, exclude_none=True) if self.feedback else {}
        origin = f"gateway {self.served.interaction.id}"
        return self.served.interaction.model_copy(update=later | {"origin": origin})

    def with_truth(self, checked: Verdict) -> Verdict:
        """Being told whether the answer was right outranks any check."""
        correct = self.feedback and self.feedback.correct
        status = "passed" if correct else "contradiction"
        if correct is None or checked.status == status:
            return checked
        evidence = f"Reported as {'right' if correct else 'wrong'}."
        return Verdict(status=status, kind="ground_truth", severity=0 if correct else 1, evidence=evidence)


class LiveRollout(Record):
    number: int
    field: str
    cycle: int
    blue: ModelVersion
    green: ModelVersion
    salt: str
    """Random, so that no user can choose a side, or be the canary every time."""
    state: RolloutState


class Route(Record):
    """Who answers a field. While there is a rollout, its own two sides do."""

    blue: ModelVersion | None = None
    """None is the bare base."""
    rollout: LiveRollout | None = None


class GatewayRecord(Record):
    id: str
    address: str
    seen: float
    stored_until: float
    """Every request that it received before this time is in the store."""
    problem: str | None = None
    """Why it cannot serve a version that it should."""
