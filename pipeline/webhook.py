"""Tells a webhook of promotions, rejections, rollbacks and failures: in order, and at least once."""

import hmac
import html
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from threading import Thread
from typing import Any

from sqlalchemy import ColumnElement, func, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from ..core.database import writing
from ..core.errors import VerdigrisError
from ..core.progress import notice
from ..core.store import Event, Store
from ..core.tables.cycles import events
from ..core.tables.schedule import webhook
from ..data.readers.secrets import redact_text
from .workspace import Workspace

# Not settings: those are copied to MLflow, and a Slack address is itself a secret.
URL, SECRET = "VERDIGRIS_WEBHOOK_URL", "VERDIGRIS_WEBHOOK_SECRET"

_KINDS = {
    "promote": ("promotion", "GREEN was promoted"),
    "rejected": ("rejection", "GREEN was rejected"),
    "inconclusive": ("rejection", "GREEN was not promoted, for want of evidence"),
    "withdraw": ("rollback", "GREEN was withdrawn, for want of evidence"),
    "rollback": ("rollback", "GREEN was rolled back"),
    "rolled_back": ("rollback", "GREEN was rolled back"),
    "failure": ("failure", "the run failed"),
}
_CALL_SECONDS = 3
_PATIENCE_SECONDS = 5
_LEASE_SECONDS = 30
_LONGEST_RETRY_SECONDS = 300
_NEWS_SECONDS = 60
"""A new webhook hears only of events this young: the command that first calls may just have made one."""
_LONGEST_REASON = 2000


def deliver_events(workspace: Workspace) -> None:
    """Never raises, and returns within five seconds. With nothing to send it only reads the store."""
    if url := os.environ.get(URL):
        # A timeout bounds each read, but neither a name look-up nor a receiver that drips bytes.
        sender = Thread(target=_deliver, args=(workspace, url), daemon=True)
        sender.start()
        sender.join(_PATIENCE_SECONDS)


def webhook_facts(store: Store) -> dict[str, Any] | None:
    """None until some process has had a webhook to tell."""
    if not (cursor := _cursor(store)):
        return None
    (waiting,) = store.rows(select(func.count().label("waiting")).where(_waiting(cursor)))
    return waiting | {"problem": cursor["problem"]}


def message(event: Event, name: str) -> dict[str, Any]:
    kind, headline = _KINDS[event.action]
    reason = redact_text(event.reason)[0][:_LONGEST_REASON]
    place = [
        name,
        "" if event.field == "general" else event.field,
        f"cycle {event.cycle}" if event.cycle else "",
    ]
    text = f"{', '.join(filter(None, place))}: {headline}. {reason}".strip()
    return {
        "id": event.number,
        "event": kind,
        "name": name,
        "time": datetime.fromtimestamp(event.time, UTC).isoformat(timespec="seconds"),
        **event.model_dump(include={"action", "field", "cycle", "actor"}),
        "reason": reason,
        "text": html.escape(text, quote=False),  # Slack would obey <!channel>.
    }


def _deliver(workspace: Workspace, url: str) -> None:
    with suppress(SQLAlchemyError, VerdigrisError, OSError):  # The events stay, for the next call.
        store = workspace.store if workspace.exists else None
        while store and (event := _claim(store)):
            problem = _post(url, message(event, workspace.settings.tracking.name))
            _release(store, event, problem)
            if problem:
                notice(f"The webhook was not told ({problem}), and will be tried again.")
                return


def _claim(store: Store) -> Event | None:
    """The next event, which no other sender then takes. The lease runs out if this one is killed."""
    if (cursor := _cursor(store)) and not _due(store, cursor):
        return None
    with writing(store.engine) as connection:
        if not (cursor := _cursor(store)):
            history = select(func.max(events.c.number)).where(events.c.time < store.clock() - _NEWS_SECONDS)
            cursor = {"delivered": connection.scalar(history) or 0, "not_before": 0, "failures": 0}
            connection.execute(insert(webhook).values(cursor))
        if event := _due(store, cursor):
            connection.execute(update(webhook).values(not_before=store.clock() + _LEASE_SECONDS))
        return event


def _release(store: Store, event: Event, problem: str | None) -> None:
    with writing(store.engine) as connection:
        if problem:
            failures = connection.scalar(select(webhook.c.failures)) or 0
            wait = min(2 ** min(failures, 20) - 1, _LONGEST_RETRY_SECONDS)
            changes = {"failures": failures + 1, "not_before": store.clock() + wait}
        else:
            changes = {"failures": 0, "not_before": 0, "delivered": event.number}
        behind = webhook.c.delivered < event.number  # A sender that outlived its lease must not wind it back.
        connection.execute(update(webhook).where(behind).values(problem=problem, **changes))


def _post(url: str, content: dict[str, Any]) -> str | None:
    """What went wrong, in words that never hold the address."""
    import httpx

    body, headers = json.dumps(content).encode(), {"Content-Type": "application/json"}
    if secret := os.environ.get(SECRET):
        headers["X-Verdigris-Signature"] = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=_CALL_SECONDS) as response:
            return None if response.is_success else f"HTTP {response.status_code}"
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        return f"{URL} is not an http or https address"
    except httpx.HTTPError as error:
        return type(error).__name__


def _cursor(store: Store) -> dict[str, Any] | None:
    return next(iter(store.rows(select(webhook))), None)


def _waiting(cursor: dict[str, Any]) -> ColumnElement[bool]:
    return events.c.action.in_(_KINDS) & (events.c.number > cursor["delivered"])


def _due(store: Store, cursor: dict[str, Any]) -> Event | None:
    return next(store.trail(_waiting(cursor)), None) if cursor["not_before"] <= store.clock() else None
