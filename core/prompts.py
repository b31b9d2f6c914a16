"""Versions of the shared prompt. A prompt is short, so its text is a version's `prompt_version`."""

from sqlalchemy import insert, select

from .database import writing
from .records import ModelVersion, Record
from .store import Store
from .tables.agent import prompts


class Proposal(Record):
    text: str
    origin: str
    """Where it came from, and why it was chosen."""


def with_prompt(version: ModelVersion, text: str | None) -> ModelVersion:
    return version.model_copy(update={"prompt_version": text})


def weights_of(version: ModelVersion) -> ModelVersion:
    """Versions that differ only in their prompt share one adapter, on disk and in a server."""
    return with_prompt(version, None)


def full_prompt(version: ModelVersion, core: str) -> str:
    """All that ends the system message wherever this version answers or trains."""
    own = version.prompt_version or ""
    return own if core in own else f"{core}\n{own}".rstrip()


def proposals(store: Store) -> dict[int, Proposal]:
    """By cycle. These cycles train nothing: their GREEN is BLUE's weights with another prompt."""
    rows = store.rows(select(prompts).order_by(prompts.c.cycle))
    return {row["cycle"]: Proposal.model_validate(row) for row in rows}


def record_proposal(store: Store, cycle: int, proposal: Proposal) -> None:
    with writing(store.engine) as connection:
        connection.execute(insert(prompts).values(cycle=cycle, **proposal.model_dump()))
        store.audit(connection, "propose", proposal.origin, "cycle", cycle)
