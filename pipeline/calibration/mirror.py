"""Each version of the calibrator as a run in MLflow, with plots of which signals deserve trust."""

from collections.abc import Iterator

from ...core.hashing import digest
from ...promotion.calibrator.scoring import signal_weights
from ...serving.calibration.versions import Version, Versions
from ..review.blocks import Chart, Series, estimates
from ..tracking.location import prepare_backend, silence_mlflow
from ..tracking.tracker import Tracker

EASY, HARD = 0.1, 0.9
_KEY = "verdigris.calibrator"
_WEIGHT = "log-odds of being right, from low to high"


class CalibratorTracker(Tracker):
    def _mirror(self, running: bool) -> None:
        """The versions that MLflow lacks, oldest first."""
        silence_mlflow()
        prepare_backend(self._workspace)
        from ..review.charts import draw
        from ..tracking.experiment import Experiment
        from ..tracking.writing import NOTE, RunWriter

        experiment, versions = Experiment(self._workspace), Versions(self._workspace.store)
        experiment.require_active()
        client = experiment.client
        owed = []
        for version in filter(None, map(versions.get, range(versions.last_number(), 0, -1))):
            key = digest(version.number, version.time)
            begun = next(experiment.runs(f"tags.`{_KEY}` = '{key}'"), None)
            if begun and begun.info.status == "FINISHED":
                break
            owed.append((version, key, begun))
        for version, key, begun in reversed(owed):
            tags, time = {_KEY: key, "calibrator": str(version.number)}, int(version.time * 1000)
            run = begun or client.create_run(experiment.id, time, tags, f"calibrator {version.number}")
            writer, charts = RunWriter(client, run), list(_charts(version))
            writer.metrics(_metrics(version))
            writer.files(
                {f"charts/{chart.name}.svg": draw(chart) for chart in charts}
                | {"calibrator.json": version.calibrator.model_dump_json()}
            )
            pictures = (
                f"![{c.title}](get-artifact?run_uuid={writer.id}&path=charts/{c.name}.svg)" for c in charts
            )
            writer.tag(
                {NOTE: f"A signal deserves trust where its interval excludes zero.\n\n{' '.join(pictures)}"}
            )
            client.set_terminated(writer.id, end_time=time)


def _metrics(version: Version) -> dict[str, float]:
    figures = version.assessment.model_dump(exclude={"reliability"}) if version.assessment else {}
    weights = {f"weight/{name}": each.value for name, each in signal_weights(version.calibrator).items()}
    return figures | weights | {"labels": version.calibrator.labels}


def _charts(version: Version) -> Iterator[Chart]:
    calibrator = version.calibrator
    easy, hard = (signal_weights(calibrator, difficulty=each) for each in (EASY, HARD))
    series = (
        estimates("easy questions", "neutral", (), list(easy.values())),
        estimates("hard questions", "blue", (), list(hard.values())),
    )
    yield Chart("trust", "Which signals deserve trust", _WEIGHT, "", series, tuple(easy))
    if len(calibrator.fields) > 1:
        found = [signal_weights(calibrator, field)["acceptance"] for field in calibrator.fields]
        by_field = (estimates("acceptance", "blue", (), found),)
        yield Chart("acceptance", "Acceptance by field", _WEIGHT, "", by_field, calibrator.fields)
    if version.assessment:
        forecast, right = zip(*version.assessment.reliability, strict=True)
        lines = (
            Series("held-out labels", "blue", forecast, right, style="rings"),
            Series("ideal", "neutral", (0.0, 1.0), (0.0, 1.0), style="guide"),
        )
        yield Chart("reliability", "Reliability", "forecast", "share right", lines, scale="share")
