"""Skill and personality in one field: how judged answers move them, and what they add to a prompt."""

from typing import NamedTuple

from pydantic import Field

from ....core.records import Record, Verdict
from ....core.settings.agent import Trait
from ....core.settings.root import Settings
from ....promotion.utility import verdict_utility

_SUCCESS, _FAILURE, _SKILL_BOUNDS = 0.05, -0.10, (0.50, 0.95)
_NEUTRAL, _REVERSION = 0.5, 0.01
_STEP, _HIGH_STAKES_STEP, _HIGH_STAKES_PENALTY = 0.05, 0.02, 5
_BOUNDS = (0.1, 0.9)
_MARKED = 0.6
"""A trait of the personality is in the prompt from here up, and a skill from here down."""
_MASTERY = 0.9
_UNSKILLED = "your answers have often been wrong, so check each one before you give it"
_SKILLED = "your answers have been reliable, so keep to your method"


class _Nature(NamedTuple):
    utility: float
    """How it follows a rise in mean utility."""
    contradictions: float
    """How it follows a rise in their rate."""
    high_stakes_bounds: tuple[float, float]
    advice: str


_NATURES: dict[Trait, _Nature] = {
    "caution": _Nature(-0.25, 0.5, (0.7, 0.95), "take no claim on trust, and say when you are unsure"),
    "rigour": _Nature(-0.5, 0.25, (0.7, 0.95), "work the result out exactly, and verify it"),
    "curiosity": _Nature(0.5, 0, (0.1, 0.5), "consider another approach before you settle on one"),
    "creativity": _Nature(0.25, -0.25, (0.1, 0.4), "an unusual solution is welcome"),
    "assertiveness": _Nature(0.25, -0.5, (0.2, 0.55), "state your answer plainly, without hedging"),
}


class Period(Record):
    answers: int = 0
    utility: float = 0.0
    contradictions: int = 0


class Traits(Record):
    skill: float = 0.75
    personality: dict[Trait, float] = Field(default={})
    period: Period = Period()
    """Sums over the cycle that is under way."""
    last_period: Period | None = None


class Move(NamedTuple):
    trait: str
    before: float
    after: float
    cause: str


class Temperament:
    """The rules of one field."""

    def __init__(self, field: str, settings: Settings) -> None:
        # An unknown name is a caller's text, which must not reach a prompt.
        self.field = field if field in settings.fields else "general"
        self._policy, self._every = settings.fields[self.field], settings.agent.learning.every
        high_stakes = self._policy.penalty >= _HIGH_STAKES_PENALTY
        self._step = _HIGH_STAKES_STEP if high_stakes else _STEP
        self._bounds: dict[Trait, tuple[float, float]] = {
            trait: nature.high_stakes_bounds if high_stakes else _BOUNDS for trait, nature in _NATURES.items()
        }
        self._bounds |= settings.agent.traits.bounds.get(self.field, {})

    def personality(self, traits: Traits) -> dict[Trait, float]:
        return {
            trait: _clipped(traits.personality.get(trait, _NEUTRAL), *bounds)
            for trait, bounds in self._bounds.items()
        }

    def after(self, traits: Traits, verdict: Verdict) -> tuple[Traits, list[Move]]:
        """One answer that passed or failed."""
        passed, earlier = verdict.status == "passed", traits.period
        skill = _clipped(traits.skill + (_SUCCESS if passed else _FAILURE), *_SKILL_BOUNDS)
        cause = "a verified success" if passed else f"a verified failure ({verdict.kind})"
        moves = [Move("skill", traits.skill, skill, cause)]
        period = Period(
            answers=earlier.answers + 1,
            utility=earlier.utility + verdict_utility(verdict, self._policy),
            contradictions=earlier.contradictions + (not passed),
        )
        if period.answers < self._every:
            traits = traits.model_copy(update={"skill": skill, "period": period})
        else:
            turned = self._turn(traits, period)
            traits = Traits(
                skill=skill, personality={t: move.after for t, move in turned.items()}, last_period=period
            )
            moves += turned.values()
        return traits, [move for move in moves if move.after != move.before]

    def notes(self, traits: Traits) -> list[str]:
        """Fixed sentences, so that feedback can choose among them and never write one."""
        advice = [_UNSKILLED] if traits.skill <= _MARKED else [_SKILLED] if traits.skill >= _MASTERY else []
        advice += [
            _NATURES[trait].advice for trait, value in self.personality(traits).items() if value >= _MARKED
        ]
        return list(map(self._note, advice))

    @property
    def all_notes(self) -> set[str]:
        return set(map(self._note, (_UNSKILLED, _SKILLED, *(each.advice for each in _NATURES.values()))))

    def _note(self, advice: str) -> str:
        return f"In {self.field.replace('_', ' ')} questions, {advice}."

    def _turn(self, traits: Traits, now: Period) -> dict[Trait, Move]:
        last = traits.last_period or now
        utility = now.utility / now.answers - last.utility / last.answers
        contradictions = now.contradictions / now.answers - last.contradictions / last.answers
        cause = f"trends of {utility:+.3f} in utility and {contradictions:+.3f} in contradictions"
        moves: dict[Trait, Move] = {}
        for trait, value in self.personality(traits).items():
            push = _NATURES[trait].utility * utility + _NATURES[trait].contradictions * contradictions
            reversion = _clipped(_NEUTRAL - value, -_REVERSION, _REVERSION)
            moved = _clipped(
                value + _clipped(push + reversion, -self._step, self._step), *self._bounds[trait]
            )
            moves[trait] = Move(trait, value, moved, f"{cause}, and reversion of {reversion:+.3f}")
        return moves


def _clipped(value: float, low: float, high: float) -> float:
    """Rounded, so that steps of 0.05 meet a threshold exactly."""
    return min(max(round(value, 9), low), high)
