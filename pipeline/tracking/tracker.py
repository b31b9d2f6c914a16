"""Brings MLflow up to date with the workspace, which alone is the record of what happened."""

from typing import TYPE_CHECKING

from ...core.progress import notice
from ..workspace import Workspace
from .location import silence_mlflow

if TYPE_CHECKING:
    from .mirror import Mirror


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._mirror: Mirror | None = None
        self._failed = False

    def sync(self, *, running: bool = True) -> None:
        """`running` says whether the last cycle is still at work."""
        if self._failed:
            return
        silence_mlflow()
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        from .mirror import Mirror

        try:
            self._mirror = self._mirror or Mirror(self._workspace)
            self._mirror.sync(running=running)
        except (MlflowException, SQLAlchemyError, ImportError, OSError) as error:
            self._failed = True
            notice(f"MLflow was not updated, and the next run will catch up: {str(error)[:300]}")
