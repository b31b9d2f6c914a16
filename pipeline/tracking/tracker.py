"""Brings MLflow up to date with the workspace, which alone is the record of what happened."""

from collections.abc import Iterable
from uuid import uuid4

from filelock import FileLock

from ...core.progress import notice
from ..workspace import Workspace
from .location import prepare_backend, silence_mlflow, tracking_uri, without_secrets

_LONGEST_WAIT = 120
"""For another process's sync, in seconds."""


class Tracker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._owed = workspace.root / "mlflow-refresh"
        self._failed = self._runs_cycle = False
        self.experiment: str | None = None
        """Its id, once a sync has reached MLflow."""

    def sync(self, *, running: bool = True) -> bool:
        """`running` says whether the last cycle is still at work. Returns whether MLflow is up to date.

        It never raises. After a failure, a running cycle tries once more, when it ends.
        """
        self._runs_cycle |= running
        if self._failed and running:
            return False
        try:
            with FileLock(self._workspace.root / "mlflow.lock", timeout=_LONGEST_WAIT):
                self._mirror(running)
        except Exception as error:  # Each artifact store has errors of its own, and none may end a cycle.
            if not self._failed:
                cause = without_secrets(str(error), tracking_uri(self._workspace))[:400]
                notice(f"MLflow was not updated, and the next run will try again: {cause}")
            self._failed = True
        else:
            self._failed = False
        return not self._failed

    def refresh(self, cycles: Iterable[int]) -> bool:
        """Replace every prompt and answer that MLflow holds for these cycles, from their files as they are.

        If MLflow cannot be reached, this returns False and the next sync does it.
        """
        self._owed.mkdir(parents=True, exist_ok=True)
        for number in cycles:
            # A name of its own, so that a sync which read the older files cannot strike it off.
            (self._owed / f"{number}.{uuid4().hex}").touch()
        return self.sync(running=False)

    def _mirror(self, running: bool) -> None:
        silence_mlflow()
        prepare_backend(self._workspace)
        from .mirror import Mirror
        from .signatures import mirror_signatures

        mirror = Mirror(self._workspace)
        self.experiment = mirror.experiment
        # First, so that nothing which stops a sync can keep a forgotten prompt in MLflow.
        if owed := list(self._owed.glob("[0-9]*.*")):
            mirror.replace_texts({int(path.stem) for path in owed})
            for path in owed:
                path.unlink()
        # A gateway or a dashboard cannot tell whether another process is still at work.
        mirror.sync(running=running if self._runs_cycle else None)
        mirror_signatures(self._workspace)
