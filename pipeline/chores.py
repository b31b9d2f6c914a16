"""A running gateway's occasional work: tell MLflow and the webhook, refit, and delete expired prompts."""

from contextlib import suppress

from ..core.progress import notice
from ..core.rollouts import Rollouts
from .calibration.refit import refit_if_labelled
from .evolution.prompt_cycle import roll_back_declined_prompts
from .forgetting import forget_expired
from .tracking.tracker import Tracker
from .webhook import deliver_events
from .workspace import BusyError, Workspace

_SYNC_SECONDS = 300
_RETENTION_SECONDS = 3600
_DECLINE_SECONDS = 300


class Chores:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._heard = self._store.last_event()
        self._synced, self._expired = self._store.clock(), 0.0
        self._refitted = self._watched = self._synced

    def tick(self) -> None:
        now, events = self._store.clock(), self._store.events(self._heard)
        self._heard = events[-1].number if events else self._heard
        decided = [event for event in events if event.actor in ("gateway", "calibrator")]
        for event in decided:
            notice(f"{event.field}: {event.action}. {event.reason}")
        if now - self._expired > _RETENTION_SECONDS:
            self._expired = now
            with suppress(BusyError):  # A cycle deletes them itself, as it starts.
                forget_expired(self._workspace)
        if now - self._watched > _DECLINE_SECONDS:
            self._watched = now
            roll_back_declined_prompts(self._workspace, "gateway")
        deliver_events(self._workspace)
        routed = self._workspace.settings.routing.watched
        if decided or (now - self._synced > _SYNC_SECONDS and (routed or Rollouts(self._store).active())):
            self._synced = now
            Tracker(self._workspace).sync(running=False)
        if now - self._refitted > self._workspace.settings.calibrator.refit_minutes * 60:
            self._refitted = now
            refit_if_labelled(self._workspace)
