"""A batch's output holds no prompts. They are looked up, by `custom_id`, in the batch's input file."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from pydantic_core import from_json, to_json

from .openai_logs import body_of
from .row import Values
from .set_aside import BadRecordError
from .values import label


def is_batch_request(values: Values) -> bool:
    return {"custom_id", "body"} <= values.keys() and "response" not in values


def batch_request(values: Values, place: str, number: int) -> list[Values]:
    if not is_batch_request(values):
        raise BadRecordError(
            'a batch request needs "custom_id" and "body". Keep other records in another file.'
        )
    return [values]


def is_batch_result(values: Values) -> bool:
    return "custom_id" in values and values.keys().isdisjoint(("body", "request", "messages"))


class BatchRequests:
    """Kept in a temporary file, since batches are large."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "CREATE TABLE requests (id TEXT, folder TEXT, body); CREATE INDEX by_id ON requests (id, folder)"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, path: Path, requests: Iterable[Values]) -> None:
        folder = str(path.resolve().parent)
        rows = ((label(values["custom_id"]), folder, to_json(body_of(values))) for values in requests)
        self._database.executemany("INSERT INTO requests VALUES (?, ?, ?)", rows)

    def find(self, custom_id: str | None, folder: str) -> Values:
        """Batches often reuse their ids, so a request in the result's own folder comes first."""
        query = "SELECT DISTINCT body FROM requests WHERE id = ?"
        bodies = (
            self._database.execute(f"{query} AND folder = ? LIMIT 2", (custom_id, folder)).fetchall()
            or self._database.execute(f"{query} LIMIT 2", (custom_id,)).fetchall()
        )
        if not bodies:
            raise BadRecordError(
                f'batch output holds no prompts, and no request has the custom_id "{custom_id}". '
                "Give the batch's input file as well."
            )
        if len(bodies) > 1:
            raise BadRecordError(
                f'different requests have the custom_id "{custom_id}". Give each batch its own folder.'
            )
        return from_json(bodies[0][0])
