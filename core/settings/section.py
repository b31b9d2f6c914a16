"""What all groups of settings share: they are frozen, and an unknown key names its nearest match."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

UNKNOWN_KEY = "unknown_key"


def suggestion(word: str, known: Iterable[str]) -> str:
    names = sorted(known)
    nearest = get_close_matches(word.lower(), names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(names)}."


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if given is None:  # A heading whose keys are all commented out.
            return {}
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "hint": suggestion(str(key), cls.model_fields)}
                raise PydanticCustomError(UNKNOWN_KEY, 'unknown key "{key}". {hint}', context)
        return given
