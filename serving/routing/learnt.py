"""The router and the confidence maps, in the store, so that every gateway has the same ones."""

from dataclasses import dataclass, field

from sqlalchemy import delete, insert, select

from ...core.database import writing
from ...core.hashing import digest
from ...core.records import Record, Reply
from ...core.store import Store
from ...core.tables.routing import routing_models
from ...promotion.evaluation import ConfidenceMap
from .router import Router, RouterModel

_ROUTER = "router"


def save_router(store: Store, model: RouterModel) -> None:
    _save(store, _ROUTER, model)


def drop_router(store: Store) -> None:
    with writing(store.engine) as connection:
        connection.execute(delete(routing_models).where(routing_models.c.name == _ROUTER))


def stored_router(store: Store) -> RouterModel | None:
    rows = store.rows(select(routing_models.c.model).where(routing_models.c.name == _ROUTER))
    return RouterModel.model_validate_json(rows[0]["model"]) if rows else None


def save_confidence(store: Store, field: str, version: str, confidence: ConfidenceMap) -> None:
    """A gateway before another server knows the base's hash only once a cycle has run."""
    for name in (version, "base") if version.startswith("base-") else (version,):
        _save(store, f"{field} {name}", confidence)


def _save(store: Store, name: str, model: Record) -> None:
    row = {"name": name, "digest": digest(model), "model": model.model_dump_json()}
    with writing(store.engine) as connection:
        connection.execute(delete(routing_models).where(routing_models.c.name == name))
        connection.execute(insert(routing_models).values(row))


@dataclass(frozen=True)
class Learnt:
    router: Router | None = None
    maps: dict[str, dict[str, ConfidenceMap]] = field(default_factory=dict[str, dict[str, ConfidenceMap]])
    """By field, and then by the name of the version."""
    stamp: str = ""

    def refreshed(self, store: Store) -> "Learnt":
        """Itself, unless the store has changed. It blocks."""
        columns = routing_models.c
        stamp = digest(store.rows(select(columns.name, columns.digest).order_by(columns.name)))
        if stamp == self.stamp:
            return self
        maps: dict[str, dict[str, ConfidenceMap]] = {}
        for row in store.rows(select(routing_models).where(columns.name != _ROUTER)):
            field, version = row["name"].rsplit(" ", 1)
            maps.setdefault(field, {})[version] = ConfidenceMap.model_validate_json(row["model"])
        router = stored_router(store)
        return Learnt(router and Router(router), maps, stamp)

    def reads_logprobs(self, field: str) -> bool:
        """Only a server that gave them when it was calibrated is asked for them."""
        return any(each.slopes for each in self.maps.get(field, {}).values())

    def confidence(self, field: str, version: str, reply: Reply) -> float | None:
        """The chance that the reply is right. None if that version was never calibrated on the field."""
        known = self.maps.get(field, {}).get(version)
        return known.forecast(reply) if known else None
