"""Where logs come from, and how pairs are made of them."""

from pydantic import Field, field_validator

from ..records import Interaction, Pair
from .section import Section, suggestion


class LogSettings(Section):
    paths: tuple[str, ...] = Field(default=(), description="Files, globs or folders of interaction logs.")
    columns: dict[str, str] = Field(
        default={}, description="Our key to yours, such as {response: output.text}; an empty name ignores it."
    )
    field: str = Field(default="general", description="Field of the records that name none.")
    max_bad_share: float = Field(
        default=0.5, ge=0, lt=1, description="A file with a larger share of unreadable records is an error."
    )

    @field_validator("columns")
    @classmethod
    def _maps_our_keys(cls, columns: dict[str, str]) -> dict[str, str]:
        ours = {*Interaction.model_fields, *Pair.model_fields}
        for key in columns:
            if key not in ours:
                raise ValueError(f'"{key}" is not one of our keys, which go first. {suggestion(key, ours)}')
        return columns


class PairSettings(Section):
    files: tuple[str, ...] = Field(
        default=(), description="Files, globs or folders of pairs that you already have."
    )
    per_prompt: int = Field(default=4, ge=1, description="Most pairs mined for one prompt.")
    replay_share: float = Field(
        default=0.25, ge=0, description="Most pairs replayed from earlier cycles, per new pair."
    )
    most_carried: int = Field(
        default=5000, ge=0, description="Most pairs carried on from cycles whose gain was too small to prove."
    )
    cold_share: float = Field(
        default=0.1, ge=0, le=1, description="Share of cycles that train from the base, on all pairs so far."
    )
    anchor_share: float = Field(default=0.5, ge=0, description="Most known-good anchors, per new pair.")
    max_characters: int = Field(
        default=16_000,
        ge=1,
        description="A pair whose sides differ only past this many characters is dropped.",
    )
    trust_corrections: bool = Field(
        default=False, description="Also pair a correction with an answer that no check could judge."
    )
