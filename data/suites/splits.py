"""Which part of the pipeline may see a problem. It depends on the problem alone, never on a seed."""

import hashlib
from typing import Literal

Split = Literal["training", "development", "evaluation", "rollout", "final"]

_TRAINING_SHARE = 0.55
_FINAL_SHARE = 0.08


def _uniform(*words: str) -> float:
    return int.from_bytes(hashlib.sha256("\0".join(words).encode()).digest()[:6]) / 2**48


def split_of(problem: str, *, trainable: bool = True, with_final: bool = False) -> Split:
    """A problem that is held out keeps its split. Final ones come out of training's share."""
    lot = _uniform("training", problem)
    if with_final and lot < _FINAL_SHARE:
        return "final"
    if trainable and lot < _TRAINING_SHARE:
        return "training"
    place = _uniform("held out", problem)
    return "development" if place < 0.15 else "evaluation" if place < 0.55 else "rollout"


def rank(problem: str, draw: str) -> float:
    """A shuffle in which adding problems does not reorder the others."""
    return _uniform("rank", draw, problem)
