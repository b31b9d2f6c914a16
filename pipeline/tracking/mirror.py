"""Which cycles MLflow has yet to hear of, and where its aliases point."""

from ...core.errors import InputError
from ...core.hashing import digest
from ...core.progress import progress_bar
from ...core.records import ModelVersion
from ...core.rollouts import Rollouts
from ..review.fit import fit_file
from ..review.history import PastCycle, histories
from ..workspace import Workspace
from .cycle_runs import STATE, CycleRuns, cycle_key
from .experiment import SYNCED, Experiment
from .registry import Registry
from .writing import RunWriter

_RUNNING = "+running"


class Mirror:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._experiment = workspace, Experiment(workspace)
        self._registry = Registry(self._experiment.client, workspace)
        self._runs = CycleRuns(self._experiment, self._registry)
        self.experiment = self._experiment.id

    def replace_texts(self, numbers: set[int]) -> None:
        for history in histories(self._workspace):
            for place, past in enumerate(history):
                if past.number in numbers:
                    self._runs.replace_texts(history[: place + 1])

    def sync(self, *, running: bool | None) -> None:
        """With None, a cycle that MLflow shows as running stays so. A damaged cycle holds up no other."""
        self._experiment.require_active()
        if not (found := histories(self._workspace)):
            return
        self._registry.claim(cycle_key(min((history[0] for history in found), key=lambda past: past.number)))
        faults: list[InputError] = []
        for history in found:
            is_own = history[0].store.field == self._workspace.store.field
            faults += self._sync_history(history, running if is_own else None)
        if faults:
            raise faults[0]

    def _sync_history(self, history: list[PastCycle], running: bool | None) -> list[InputError]:
        # MLflow remembers how far it has come, so a sync seldom has to fetch more than the last run.
        tag, field = f"{SYNCED}.{cycle_key(history[0])[:16]}", history[0].store.field
        mark, states, aliases = self._experiment.tags.get(tag, "0 - -"), _states(history), _aliases(history)
        # Only the process that runs a cycle knows its settings. The file may have changed since.
        settings = None if running is None else self._workspace.settings
        if running is None:
            running = mark.endswith(f"{states[-1]}{_RUNNING}")
        states[-1] += _RUNNING if running else ""
        reached = f"{len(states) - 1} {digest(states[:-1])} {states[-1]}"
        if mark == reached and self._registry.has_aliases(field, aliases):
            return []
        unlisted = [version for version in aliases.values() if not self._registry.find(version)]
        behind = self._behind(history, states, _settled(mark, states), unlisted)
        last, faults = behind[-1][1], list[InputError]()
        with progress_bar("Updating MLflow", len(behind)) as advance:
            for place, parent in behind:
                try:
                    if parent is last:
                        self._runs.write(history, parent, running=running, settings=settings)
                    else:
                        self._runs.write(history[: place + 1], parent)
                    parent.tag({STATE: states[place]})
                except InputError as error:
                    faults.append(error)
                advance(1)
        self._registry.register(aliases["blue"], last.id)  # The bare base too, so that `blue` resolves.
        self._registry.point(field, aliases)
        if not faults:
            self._experiment.client.set_experiment_tag(self.experiment, tag, reached)
        return faults

    def _behind(
        self, history: list[PastCycle], states: list[str], settled: int, unlisted: list[ModelVersion]
    ) -> list[tuple[int, RunWriter]]:
        """The places and runs of the cycles to write. The last is always one: its trend shows the others."""
        due = {len(history) - 1}
        due |= {place for place, past in enumerate(history) if unlisted and past.green in unlisted}
        places = sorted({*due, *range(settled, len(history))})
        parents = self._runs.parents([history[place] for place in places])
        return [
            (place, parent)
            for place, parent in zip(places, parents, strict=True)
            if place in due or parent.tags.get(STATE) != states[place]
        ]


def _states(history: list[PastCycle]) -> list[str]:
    """For each cycle, a digest of all that its runs are made from."""
    live = {each.cycle: each.state for each in Rollouts(history[0].store).active().values()}
    return [digest(past.record, past.phases, live.get(past.number), _fit_stamp(past)) for past in history]


def _fit_stamp(past: PastCycle) -> int | None:
    return fit_file(past).stat().st_mtime_ns if fit_file(past).exists() else None


def _settled(mark: str, states: list[str]) -> int:
    """How many of the first cycles are still as they were at the last sync."""
    count, known, _ = mark.split()
    return int(count) if digest(states[: int(count)]) == known else 0


def _aliases(history: list[PastCycle]) -> dict[str, ModelVersion]:
    last = history[-1]
    serving = last.store.serving()
    blue = serving.version if serving else ModelVersion(base_hash=last.blue.base_hash)
    green = next((past.green for past in reversed(history) if past.green), None)
    return {"blue": blue, "green": green} if green else {"blue": blue}
