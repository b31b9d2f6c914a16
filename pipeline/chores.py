"""A running gateway's occasional work: tell MLflow and the webhook, refit, and delete expired prompts."""

from contextlib import suppress

from ..core.cycle_lock import BusyError
from ..core.progress import notice
from ..core.rollouts import Rollouts
from .calibration.refit import refit_if_labelled
from .evolution.prompt_cycle import roll_back_declined_prompts
from .forgetting import forget_expired
from .tracking.tracker import Tracker
from .webhook import deliver_events
from .workspace import Workspace

_SYNC_SECONDS = 300
_RETENTION_SECONDS = 3600
_DECLINE_SECONDS = 300
_ORDERS = ("promote", "rollback", "retire")


class Chores:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._heard, now = self._store.last_event(), self._store.clock()
        self._done = {"retention": 0.0, "decline": now, "sync": now, "refit": now}

    def tick(self) -> None:
        workspace, settings = self._workspace, self._workspace.settings
        has_news = self._hear()
        deliver_events(workspace)
        is_changing = settings.routing.watched or Rollouts(self._store).active()
        if has_news or (is_changing and self._is_due("sync", _SYNC_SECONDS)):
            Tracker(workspace).sync(running=False)
        if self._is_due("retention", _RETENTION_SECONDS):
            with suppress(BusyError):  # A cycle deletes them itself, as it starts.
                forget_expired(workspace)
        if self._is_due("decline", _DECLINE_SECONDS):
            roll_back_declined_prompts(workspace, "gateway")
        if self._is_due("refit", settings.calibrator.refit_minutes * 60):
            refit_if_labelled(workspace)

    def _hear(self) -> bool:
        """Whether MLflow has news to be told. Operators' commands leave that to a running gateway."""
        has_news = False
        for event in self._store.events(self._heard):
            self._heard = event.number
            if is_decision := event.actor in ("gateway", "calibrator"):
                notice(f"{event.field}: {event.action}. {event.reason}")
            has_news |= is_decision or (event.action in _ORDERS and event.actor != "cycle")
        return has_news

    def _is_due(self, chore: str, seconds: float) -> bool:
        """It then counts as done, so one that fails is not tried again at once."""
        if is_due := (now := self._store.clock()) - self._done[chore] > seconds:
            self._done[chore] = now
        return is_due
