"""A parent run for each cycle, with its review, and a child run for each phase."""

from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from ...core.errors import InputError
from ...core.hashing import digest
from ...core.records import ModelVersion
from ...core.rollouts import Rollouts
from ..review.fit import fit_file
from ..review.history import PastCycle, histories
from ..review.markdown import render_description, with_new_heading
from ..review.review import build_review
from ..workspace import Workspace
from .contents import CONTENTS, Contents, gate_metrics
from .location import tracking_uri
from .registry import Registry
from .writing import NOTE, RunWriter

_KEY = "verdigris.key"
_STATE = "mlflow.verdigris.state"
_DRAWN = "mlflow.verdigris.review"
"""The dashboard hides tags that begin so."""
_PARENT = "mlflow.parentRunId"
_PAGE = "review.html"
_RUNNING = "+running"


class Mirror:
    """Every run is created with a key made from what it shows, so syncing twice adds nothing."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, uri, name = workspace, tracking_uri(workspace), workspace.settings.tracking.name
        client = self._client = MlflowClient(uri, uri)
        if not (experiment := client.get_experiment_by_name(name)):
            # Without a server, MLflow would put artifacts in whatever folder the command was run from.
            place = None if uri.startswith("http") else (workspace.root.resolve() / "artifacts").as_uri()
            kind = {"mlflow.experimentKind": "custom_model_development"}
            experiment = client.get_experiment(client.create_experiment(name, place, kind))
        self.experiment: str = experiment.experiment_id
        self._tags: dict[str, str] = experiment.tags
        self._registry = Registry(client, workspace)

    def sync(self, *, running: bool | None, refresh: set[int]) -> None:
        """With None, a cycle that MLflow shows as running stays so. A damaged cycle holds up no other."""
        faults = [
            fault
            for history in histories(self._workspace)
            for fault in self._sync_history(history, running, refresh)
        ]
        if faults:
            raise faults[0]

    def _sync_history(
        self, history: list[PastCycle], running: bool | None, refresh: set[int]
    ) -> list[InputError]:
        last = history[-1]
        live = {each.cycle: each.state for each in Rollouts(last.store).active().values()}
        states = [
            digest(past.record, past.phases, live.get(past.number), _fit_stamp(past)) for past in history
        ]
        # MLflow remembers how far it has come, so a sync seldom has to fetch more than the last run.
        tag = f"mlflow.verdigris.synced.{_key(history[0])[:16]}"
        if running is None or last.store.field != self._workspace.store.field:
            running = self._tags.get(tag, "").endswith(f"{states[-1]}{_RUNNING}")
        states[-1] += _RUNNING if running else ""
        reached = f"{len(states) - 1} {digest(states[:-1])} {states[-1]}"
        owed = [place for place, past in enumerate(history) if past.number in refresh]
        if self._tags.get(tag) == reached and not owed:
            return []
        settled, known, _ = self._tags.get(tag, "0 - -").split()
        first = int(settled) if digest(states[: int(settled)]) == known else 0
        first = min(first, len(history) - 1, *owed)
        since = min(int(past.record.time * 1000) for past in history[first:])
        parents = self._by_key(f"attributes.start_time >= {since} AND tags.blue LIKE '%'")
        faults: list[InputError] = []
        for place, past in enumerate(history[first:], start=first):
            if _key(past) not in parents:
                parents[_key(past)] = self._begin(past)
            parent = RunWriter(self._client, parents[_key(past)])
            if place in owed:
                self._replace_texts(past, history[: place + 1])
            # The last cycle's trend shows what became of the others.
            if parent.tags.get(_STATE) != states[place] or past is last:
                try:
                    self._sync_cycle(past, history[: place + 1], parent, running and past is last)
                    parent.tag({_STATE: states[place]})
                except InputError as error:
                    faults.append(error)
        self._point_aliases(history, parents[_key(last)].info.run_id)
        if not faults:
            self._client.set_experiment_tag(self.experiment, tag, reached)
        return faults

    def _begin(self, past: PastCycle) -> Run:
        tags = {_KEY: _key(past), "cycle": str(past.number), "blue": past.record.blue.name}
        tags["field"] = past.store.field
        name = f"cycle {past.number}{'' if past.store.field == 'general' else f' of {past.store.field}'}"
        return self._client.create_run(self.experiment, int(past.record.time * 1000), tags, name)

    def _sync_cycle(
        self, past: PastCycle, history: list[PastCycle], parent: RunWriter, running: bool
    ) -> None:
        parent.settings(self._workspace.settings)
        outcome = "running" if running and not past.record.outcome else past.outcome
        parent.tag({"outcome": outcome})
        known = self._by_key(f"tags.`{_PARENT}` = '{parent.id}'")
        children = {
            name: self._child(past, parent.id, name, key, known.get(key))
            for name, key in _child_keys(past, parent.id).items()
        }
        parent.metrics(gate_metrics(past))
        links = {"Full review": self._address(parent.id, _PAGE)}
        if "pairs" in children:
            links["Pairs and their log lines"] = self._address(children["pairs"], "kept_pairs.json")
        if past.green and (maker := children.get("train") or children.get("gate")):
            green = self._registry.register(past.green, maker)
            self._registry.describe(past, green, outcome, links)
            links = links | {f"Version {green.version}": self._registry.address(green)}
        if past.decision or not running:
            self._show_review(past, history, parent, links)
        if running or outcome == "rolling_out":
            self._client.update_run(parent.id, "RUNNING")
        else:
            ended = max((_ended(past, name) for name in children), default=past.record.time)
            self._client.set_terminated(parent.id, end_time=int(ended * 1000))

    def _show_review(
        self, past: PastCycle, history: list[PastCycle], parent: RunWriter, links: dict[str, str]
    ) -> None:
        review = build_review(past, history)
        if parent.tags.get(_DRAWN) == (drawn := digest(review, links)):
            return
        note = render_description(
            review, links, f"get-artifact?run_uuid={parent.id}&path=charts/{{}}.svg".format
        )
        if NOTE in parent.tags and not self._workspace.cycle_folder(past.number).exists():
            # MLflow now knows more of this cycle than the workspace does.
            parent.tag({NOTE: with_new_heading(parent.tags[NOTE], note), _DRAWN: drawn})
            return
        from ..review.charts import draw
        from ..review.page import render_page

        parent.files(
            {f"charts/{chart.name}.svg": draw(chart) for chart in review.charts}
            | {_PAGE: render_page(review)}
        )
        parent.tag({NOTE: note, _DRAWN: drawn})

    def _child(self, past: PastCycle, parent: str, name: str, key: str, run: Run | None) -> str:
        record = past.phases.get(name)
        state = digest(past.rollout[-1]) if record is None else key
        if run and run.info.status == "FINISHED" and run.data.tags.get(_STATE) == state:
            return run.info.run_id
        ended = _ended(past, name)
        if run is None:
            tags = {_KEY: key, _PARENT: parent, "cycle": str(past.number), "phase": name}
            started = ended - record.seconds if record else past.rollout[0].phase_started_at
            run = self._client.create_run(self.experiment, int(started * 1000), tags, name)
        child = RunWriter(self._client, run)
        child.settings(self._workspace.settings)
        child.contents(CONTENTS[name](past))
        child.metrics({"seconds": record.seconds} if record else {})
        child.tag({_STATE: state})
        self._client.set_terminated(child.id, end_time=int(ended * 1000))
        return child.id

    def _replace_texts(self, past: PastCycle, history: list[PastCycle]) -> None:
        """Also in the runs of earlier tries, and in deleted runs, whose artifacts MLflow keeps."""
        from ..review.page import render_page

        for parent in self._search(f"tags.`{_KEY}` = '{_key(past)}'", ViewType.ALL):
            writer = RunWriter(self._client, parent)
            writer.files({_PAGE: render_page(build_review(past, history))})
            current = {key: name for name, key in _child_keys(past, writer.id).items()}
            for child in self._search(f"tags.`{_PARENT}` = '{writer.id}'", ViewType.ALL):
                name = current.get(child.data.tags.get(_KEY, ""))
                RunWriter(self._client, child).replace_texts(CONTENTS[name](past) if name else Contents())

    def _point_aliases(self, history: list[PastCycle], run_id: str) -> None:
        """The bare base is registered too, so that `blue` always resolves."""
        last, registry = history[-1], self._registry
        serving = last.store.serving()
        blue = serving.version if serving else ModelVersion(base_hash=last.record.blue.base_hash)
        registry.point("blue", last.store.field, registry.register(blue, run_id))
        latest = next((past.green for past in reversed(history) if past.green), None)
        if green := latest and registry.find(latest):
            registry.point("green", last.store.field, green)

    def _address(self, run_id: str, artifact: str) -> str:
        return f"#/experiments/{self.experiment}/runs/{run_id}/artifacts/{artifact}"

    def _by_key(self, query: str) -> dict[str | None, Run]:
        return {run.data.tags.get(_KEY): run for run in self._search(query, ViewType.ACTIVE_ONLY)}

    def _search(self, query: str, view: int) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self.experiment], query, view, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _key(past: PastCycle) -> str:
    return digest(past.number, past.record.time)


def _ended(past: PastCycle, phase: str) -> float:
    """By its files, since MLflow may hear of a phase days later."""
    if phase not in past.phases:
        return past.rollout[-1].phase_started_at
    paths = filter(Path.exists, (past.workspace.root / path for path in past.phases[phase].outputs))
    return max(
        (path.stat().st_mtime for path in paths), default=past.record.time + past.phases[phase].seconds
    )


def _fit_stamp(past: PastCycle) -> int | None:
    return fit_file(past).stat().st_mtime_ns if fit_file(past).exists() else None


def _child_keys(past: PastCycle, parent: str) -> dict[str, str]:
    """A phase that runs again gets another run. A live rollout has one, which grows."""
    records = {name: past.phases[name] for name in CONTENTS if name in past.phases}
    keys = {name: digest(parent, name, record.inputs, record.outputs) for name, record in records.items()}
    return keys | ({"rollout": digest(parent, "live")} if "rollout" not in keys and past.rollout else {})
