"""A parent run for a cycle, with its review, and a child run for each phase."""

from contextlib import suppress
from pathlib import Path

from mlflow.entities import Run

from ...core.errors import InputError
from ...core.hashing import digest
from ...core.settings.root import Settings
from ..review.history import PastCycle
from ..review.markdown import render_description, with_new_heading
from ..review.review import build_review
from .contents import CONTENTS, Contents, gate_metrics, shown_settings
from .experiment import Experiment
from .registry import Registry
from .writing import NOTE, RunWriter

# The dashboard hides tags that begin with "mlflow.".
STATE = "mlflow.verdigris.state"
_DRAWN = "mlflow.verdigris.review"
_PARENT = "mlflow.parentRunId"
_KEY = "verdigris.key"
_PAGE = "review.html"


class CycleRuns:
    """Every run is created with a key made from what it shows, so writing twice adds nothing.

    A `history` ends with the cycle that is meant.
    """

    def __init__(self, experiment: Experiment, registry: Registry) -> None:
        self._experiment, self._client, self._registry = experiment, experiment.client, registry

    def parents(self, cycles: list[PastCycle]) -> list[RunWriter]:
        """Those that MLflow lacks are begun."""
        since = min(_milliseconds(past.record.time) for past in cycles)
        known = self._by_key(f"attributes.start_time >= {since} AND tags.blue LIKE '%'")
        return [RunWriter(self._client, known.get(cycle_key(past)) or self._begin(past)) for past in cycles]

    def write(
        self,
        history: list[PastCycle],
        parent: RunWriter,
        *,
        running: bool = False,
        settings: Settings | None = None,
    ) -> None:
        past = history[-1]
        outcome = "running" if running and not past.record.outcome else past.outcome
        parent.tag({"outcome": outcome})
        parent.settings(shown_settings(settings, past))
        parent.metrics(gate_metrics(past))
        known = self._by_key(f"tags.`{_PARENT}` = '{parent.id}'")
        children = {
            phase: self._child(
                past, phase, known.get(key) or self._begin_child(past, phase, key, parent.id), settings
            )
            for phase, key in _child_keys(past, parent.id).items()
        }
        links = {"Full review": self._experiment.address(parent.id, _PAGE)}
        if "pairs" in children:
            links["Pairs and their log lines"] = self._experiment.address(
                children["pairs"], "kept_pairs.json"
            )
        if past.green and (maker := children.get("train") or children.get("gate")):
            green = self._registry.register(past.green, maker)
            self._registry.describe(past, green, outcome, links)
            links[f"Version {green.version}"] = self._registry.address(green)
        if past.decision or not running:
            _show_review(history, parent, links)
        if running or outcome == "rolling_out":
            self._client.update_run(parent.id, "RUNNING")
        else:
            ended = max((_ended(past, phase) for phase in children), default=past.record.time)
            self._client.set_terminated(parent.id, end_time=_milliseconds(ended))

    def replace_texts(self, history: list[PastCycle]) -> None:
        """Also in earlier tries, and in deleted runs. What a damaged file cannot give again is emptied."""
        from ..review.page import render_page

        past, page = history[-1], ""
        with suppress(InputError):
            page = render_page(build_review(past, history))
        for parent in self._every(_KEY, cycle_key(past)):
            parent.files({_PAGE: page})
            current = {key: phase for phase, key in _child_keys(past, parent.id).items()}
            for child in self._every(_PARENT, parent.id):
                contents = Contents()
                if phase := current.get(child.tags.get(_KEY, "")):
                    with suppress(InputError):
                        contents = CONTENTS[phase](past)
                child.replace_texts(contents)

    def _begin(self, past: PastCycle) -> Run:
        field = past.store.field
        tags = {
            _KEY: cycle_key(past),
            "cycle": str(past.number),
            "blue": past.blue.name,
            "field": field,
        }
        name = f"cycle {past.number}" if field == "general" else f"cycle {past.number} of {field}"
        return self._client.create_run(self._experiment.id, _milliseconds(past.record.time), tags, name)

    def _begin_child(self, past: PastCycle, phase: str, key: str, parent: str) -> Run:
        record = past.phases.get(phase)
        started = _ended(past, phase) - record.seconds if record else past.rollout[0].phase_started_at
        tags = {_KEY: key, _PARENT: parent, "cycle": str(past.number), "phase": phase}
        return self._client.create_run(self._experiment.id, _milliseconds(started), tags, phase)

    def _child(self, past: PastCycle, phase: str, run: Run, settings: Settings | None) -> str:
        child, record = RunWriter(self._client, run), past.phases.get(phase)
        state = child.tags[_KEY] if record else digest(past.rollout[-1])
        if run.info.status != "FINISHED" or child.tags.get(STATE) != state:
            child.settings(shown_settings(settings, past if phase == "train" else None))
            child.contents(CONTENTS[phase](past))
            child.metrics({"seconds": record.seconds} if record else {})
            child.tag({STATE: state})
            self._client.set_terminated(child.id, end_time=_milliseconds(_ended(past, phase)))
        return child.id

    def _by_key(self, query: str) -> dict[str | None, Run]:
        return {run.data.tags.get(_KEY): run for run in self._experiment.runs(query)}

    def _every(self, tag: str, value: str) -> list[RunWriter]:
        runs = self._experiment.runs_anywhere(f"tags.`{tag}` = '{value}'")
        return [RunWriter(self._client, run) for run in runs]


def cycle_key(past: PastCycle) -> str:
    return digest(past.number, past.record.time)


def _show_review(history: list[PastCycle], parent: RunWriter, links: dict[str, str]) -> None:
    past = history[-1]
    review = build_review(past, history)
    if parent.tags.get(_DRAWN) == (drawn := digest(review, links)):
        return
    note = render_description(review, links, f"get-artifact?run_uuid={parent.id}&path=charts/{{}}.svg".format)
    if NOTE in parent.tags and not past.workspace.cycle_folder(past.number).exists():
        # MLflow now knows more of this cycle than the workspace does.
        note = with_new_heading(parent.tags[NOTE], note)
    else:
        from ..review.charts import draw
        from ..review.page import render_page

        charts = {f"charts/{chart.name}.svg": draw(chart) for chart in review.charts}
        parent.files(charts | {_PAGE: render_page(review)})
    parent.tag({NOTE: note, _DRAWN: drawn})


def _child_keys(past: PastCycle, parent: str) -> dict[str, str]:
    """A phase that runs again gets another run. A live rollout has one, which grows."""
    records = {name: past.phases[name] for name in CONTENTS if name in past.phases}
    keys = {name: digest(parent, name, record.inputs, record.outputs) for name, record in records.items()}
    return keys | ({"rollout": digest(parent, "live")} if "rollout" not in keys and past.rollout else {})


def _ended(past: PastCycle, phase: str) -> float:
    """By its files, since MLflow may hear of a phase days later."""
    if not (record := past.phases.get(phase)):
        return past.rollout[-1].phase_started_at
    paths = filter(Path.exists, (past.workspace.root / path for path in record.outputs))
    return max((path.stat().st_mtime for path in paths), default=past.record.time + record.seconds)


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
