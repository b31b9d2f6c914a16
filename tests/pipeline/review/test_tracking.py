import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest

from verdigris.pipeline.tracking import location
from verdigris.pipeline.tracking.tracker import Tracker

WORSE = range(10, 30)
RUNS = ["cycle 1", "check", "pairs", "baseline", "train", "gate", "rollout"]
NOTE = "mlflow.note.content"


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The charts that were asked for. They are tested elsewhere, and drawing them is slow."""
    names = []
    for module in ("page", "charts"):
        monkeypatch.setattr(
            f"verdigris.pipeline.review.{module}.draw", lambda chart: names.append(chart.name) or "<svg/>"
        )
    return names


def sync(studio):
    return Tracker(studio.workspace).sync(running=False)


def runs(client):
    return client.search_runs([client.get_experiment_by_name("verdigris").experiment_id], run_view_type=3)


def run_named(client, name):
    (run,) = (run for run in runs(client) if run.info.run_name == name)
    return run


def holders(root, text):
    places = [root / "mlflow.db", *(root / "artifacts").rglob("*")]
    return {path.name for path in places if path.is_file() and text.encode() in path.read_bytes()}


def assert_whole(client):
    assert Counter(run.info.run_name for run in runs(client)) == Counter(RUNS)
    assert {run.info.status for run in runs(client)} == {"FINISHED"}
    assert len(client.search_model_versions()) == 1
    assert len(client.get_metric_history(run_named(client, "train").info.run_id, "nll")) == 3
    items = client.download_artifacts(run_named(client, "gate").info.run_id, "items.json", ".")
    assert len(json.loads(Path(items).read_text())["data"]) == 120
    assert client.get_model_version_by_alias("verdigris", "blue").tags["outcome"] == "promoted"


def test_a_served_version_leads_to_its_review_and_its_log_lines(studio, client):
    first, _, _ = studio.cycle(), studio.cycle(), studio.cycle(WORSE)
    assert sync(studio)
    blue = client.get_model_version_by_alias("verdigris", "blue")
    assert (blue.tags["cycle"], blue.tags["started_from"]) == ("2", first.green.name)
    assert "#/models/verdigris/versions/1" in blue.description
    assert client.get_model_version_by_alias("verdigris", "green").tags["outcome"] == "rejected"
    page, pairs = (
        Path(client.download_artifacts(*link.split(")")[0].split("/artifacts/"), ".")).read_text()
        for link in blue.description.split("/runs/")[1:]
    )
    assert "Cycle 2: promoted" in page and "logs/march.jsonl, line 812" in pairs
    assert "What to try" in run_named(client, "cycle 3").data.tags[NOTE]

    studio.workspace.store.roll_back("a complaint")
    assert sync(studio)
    assert client.get_model_version_by_alias("verdigris", "blue").tags["cycle"] == "1"
    assert client.get_model_version_by_alias("verdigris", "green").tags["cycle"] == "3"
    assert "a complaint" in run_named(client, "cycle 2").data.tags[NOTE]
    assert "|2|rolled back|" in run_named(client, "cycle 3").data.tags[NOTE]


def test_only_what_changed_is_drawn_and_an_idle_sync_fetches_no_run(studio, client, drawn, monkeypatch):
    studio.cycle()
    tracker = Tracker(studio.workspace)
    assert tracker.sync() and drawn
    drawn.clear()
    assert tracker.sync(running=False)
    studio.gather(studio.workspace, "new")
    assert tracker.sync() and not drawn
    assert sync(studio) and run_named(client, "cycle 2").data.tags["outcome"] == "running"
    assert tracker.sync(running=False) and run_named(client, "cycle 2").data.tags["outcome"] == "waiting"
    monkeypatch.delattr("mlflow.MlflowClient.search_runs")
    assert sync(studio)


def test_a_live_rollout_grows_in_one_run(studio, client):
    from verdigris.core.decisions import Observation
    from verdigris.core.rollouts import Rollouts
    from verdigris.promotion import rollout

    settings, store = studio.workspace.settings, studio.workspace.store
    cycle, rollouts = studio.gather(studio.workspace, "plain"), Rollouts(store)
    studio.judge(cycle, range(110), "plain")
    rollouts.begin(1, cycle.blue, cycle.green, rollout.start(settings.rollout, 0))
    seen = [Observation(side="blue", green_probability=0.05, utility=1)] * 100
    for requests in (100, 200):
        step = lambda _, state: rollout.step(state, seen, settings.rollout, settings.fields["general"], 1)  # noqa: E731
        rollouts.change(1, step, "gateway")
        assert sync(studio)
        assert run_named(client, "rollout").data.metrics["requests"] == requests
        assert run_named(client, "cycle 1").data.tags["outcome"] == "rolling_out"
    shares = client.get_metric_history(run_named(client, "rollout").info.run_id, "share")
    assert sorted(point.step for point in shares) == [0, 100, 200]
    rollouts.change(1, lambda _, state: rollout.withdraw(state, "by hand", 2), "operator")
    assert sync(studio)
    note = run_named(client, "cycle 1").data.tags[NOTE]
    assert "Cycle 1: inconclusive" in note and "ended unproven" in note and "|withdrawn|" in note


def test_deleted_adapters_and_folders_stop_no_sync_and_erase_no_review(studio, client):
    first = studio.cycle()
    shutil.rmtree(studio.root / "adapters")
    assert sync(studio)
    assert "deleted" in client.get_model_version_by_alias("verdigris", "blue").tags["weights"]
    shutil.rmtree(first.files.pairs.parent)
    studio.workspace.store.roll_back("a complaint")
    assert sync(studio)
    note = run_named(client, "cycle 1").data.tags[NOTE]
    assert note.startswith("## Cycle 1: rolled back") and "Gate: promote" in note
    assert client.get_model_version_by_alias("verdigris", "green").tags["outcome"] == "rolled_back"


def test_a_version_says_so_if_its_weights_were_cleaned_before_mlflow_had_them(studio, client):
    green = studio.cycle(WORSE).green
    (studio.workspace.adapter_folder(green) / "adapter_model.safetensors").unlink()
    assert sync(studio)
    version = client.get_model_version_by_alias("verdigris", "green")
    assert version.tags["weights"] == "deleted before MLflow had them"
    assert len(client.list_artifacts(version.run_id, green.name)) == 3  # Its record is kept.


def test_a_damaged_cycle_holds_up_no_other(studio, client, capsys):
    studio.cycle().files.verdicts.write_text("{")
    studio.cycle(WORSE)
    assert not sync(studio) and "verdicts.jsonl, line 1" in capsys.readouterr().err
    assert "Gate: reject" in run_named(client, "cycle 2").data.tags[NOTE]


def test_refresh_replaces_every_copy_even_if_mlflow_was_down(studio, client, unused_port):
    cycle = studio.cycle(WORSE, text="forgotten")
    sync(studio)
    client.delete_run(run_named(client, "gate").info.run_id)
    studio.judge(cycle, range(10, 40), "forgotten")
    studio.cycle(WORSE, text="another's")
    sync(studio)
    tables = {"items.json", "contradictions.json", "kept_pairs.json", "dropped_pairs.json"}
    assert holders(studio.root, "forgotten") == {*tables, "review.html", "pairs.jsonl", "audit.json"}

    for path in (cycle.files.baseline, cycle.files.green_results, cycle.files.audit):
        path.write_text(path.read_text().replace("forgotten", "remaining"))
    cycle.files.pairs.write_text("")
    cycle.files.verdicts.unlink()
    assert not Tracker(studio.tracked_at(f"http://127.0.0.1:{unused_port}")).refresh([1])
    assert sync(studio)
    assert holders(studio.root, "forgotten") == set()
    assert {"items.json", "review.html"} <= holders(studio.root, "remaining")
    assert "pairs.jsonl" in holders(studio.root, "another's")
    assert not list((studio.root / "mlflow-refresh").iterdir())


@pytest.mark.parametrize("name", ["verdigris", "renamed"])
def test_a_deleted_experiment_is_named_and_its_prompts_are_still_forgotten(studio, client, capsys, name):
    cycle = studio.cycle(WORSE, text="forgotten")
    assert sync(studio)
    client.delete_experiment("1")
    assert not sync(studio) and "mlflow experiments restore -x 1" in capsys.readouterr().err
    shutil.rmtree(cycle.files.pairs.parent)
    cycle.files.pairs.parent.mkdir()
    cycle.files.verdicts.write_text("{")
    assert not Tracker(studio.tracked_at("null", f"tracking.name={name}")).refresh([1])
    assert holders(studio.root, "forgotten") == set()


def test_a_search_reads_every_page(studio, client, monkeypatch):
    from verdigris.pipeline.tracking.experiment import Experiment

    experiment = Experiment(studio.workspace)
    made = {client.create_run(experiment.id).info.run_id for _ in range(5)}
    monkeypatch.setattr(experiment.client, "search_runs", partial(client.search_runs, max_results=2))
    assert {run.info.run_id for run in experiment.runs("")} == made


def test_an_alias_that_was_moved_or_deleted_with_its_model_comes_back(studio, client):
    first, _ = studio.cycle(), studio.cycle(WORSE)
    assert sync(studio)
    for meddle in (
        lambda: client.set_registered_model_alias("verdigris", "blue", "2"),
        lambda: client.delete_model_version("verdigris", "1"),
        lambda: client.delete_registered_model("verdigris"),
    ):
        meddle()
        assert sync(studio)
        blue = client.get_model_version_by_alias("verdigris", "blue")
        assert blue.tags["version"] == first.green.name and "Trained in cycle 1" in blue.description


def test_a_second_workspace_does_not_take_the_aliases_of_the_first(studio, client, capsys):
    shared, other = location.tracking_uri(studio.workspace), type(studio)(studio.root.with_name("other"))
    first, _ = studio.cycle(), other.cycle(WORSE)
    assert Tracker(studio.tracked_at(shared)).sync() and not Tracker(other.tracked_at(shared)).sync()
    assert "belongs to another workspace" in capsys.readouterr().err
    assert Tracker(other.tracked_at(shared, "tracking.name=other")).sync()
    assert client.get_model_version_by_alias("verdigris", "blue").tags["version"] == first.green.name


def test_names_and_curves_of_any_shape_fit_mlflow(studio, client):
    studio.specialise("c++'s")
    cycle = studio.cycle(WORSE)
    report = studio.workspace.adapter_folder(cycle.green) / "training.json"
    training, audit = json.loads(report.read_text()), json.loads(cycle.files.audit.read_text())
    report.write_text(json.dumps(training | {"steps": training["steps"] * 700}))
    sources = dict.fromkeys(("", "../up", "https://a.example/", "x" * 300), 1)
    cycle.files.audit.write_text(json.dumps(audit | {"by_source": sources}))
    assert sync(studio)
    assert client.get_model_version_by_alias("verdigris", "green-c-2b-2b-27s").tags["field"] == "c++'s"
    assert {"source/up", "source/https_/a.example"} < set(run_named(client, "pairs").data.metrics)
    steps = [point.step for point in client.get_metric_history(run_named(client, "train").info.run_id, "nll")]
    assert len(steps) <= 401 and max(steps) == 2099


def test_a_later_sync_does_not_pass_its_own_settings_off_as_the_cycles(studio, client):
    studio.cycle(WORSE)
    assert Tracker(studio.tracked_at("null", "train.rank=99")).sync(running=False)
    ranks = {run.info.run_name: run.data.params.get("train.rank") for run in runs(client) if run.data.params}
    assert ranks == {"cycle 1": "16", "train": "16"}


def test_no_secret_in_the_settings_or_a_reason_reaches_mlflow(studio, client):
    key = f"sk-{'A1' * 12}"
    studio.cycle()
    studio.workspace.store.roll_back(f"it recited {key}")
    workspace = studio.tracked_at(
        "null",
        f"suites=[{{source: arithmetic, instruction: Call with {key}}}]",
        "serve.upstream.url=http://127.0.0.1/hunter2/v1",
        "endpoint.api_key_variable=hunter2",
    )
    assert Tracker(workspace).sync()
    assert run_named(client, "gate").data.params["suites.0.instruction"] == "Call with REDACTED"
    assert holders(studio.root, "it recited REDACTED") == {"mlflow.db", "review.html"}
    assert holders(studio.root, key) == holders(studio.root, "hunter2") == set()


@pytest.mark.parametrize(
    "uri",
    [
        "https://ann:hunter2@127.0.0.1:1/mlflow",
        "https://hunter2@127.0.0.1:1/mlflow",
        "https://ann:hunter2/hunter3@hunter4@127.0.0.1:1/mlflow",
        "https://127.0.0.1:1/mlflow?token=hunter2%40hunter3",
    ],
)
def test_no_piece_of_a_password_is_shown(uri):
    assert location.public_address(uri) == "https://127.0.0.1:1/mlflow"
    shown = location.without_secrets(f"{uri} failed, as did {unquote(uri)}: bad port 'hunter2'", uri)
    assert "hunter" not in shown and "127.0.0.1:1/mlflow" in shown


def test_a_database_of_an_earlier_mlflow_is_migrated(studio, client):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    def revision():
        with closing(sqlite3.connect(studio.root / "mlflow.db")) as database:
            database.execute("PRAGMA user_version = 0")
            return database.execute("SELECT * FROM alembic_version").fetchall()

    client.create_experiment("kept")
    newest = revision()
    command.downgrade(_get_alembic_config(location.tracking_uri(studio.workspace)), "-1")
    assert revision() != newest
    location.prepare_backend(studio.workspace)
    assert revision() == newest and client.get_experiment_by_name("kept")


def test_a_silent_server_is_asked_once_and_the_next_sync_catches_up(studio, client, monkeypatch, capsys):
    studio.cycle()
    monkeypatch.setattr(location, "_PATIENCE", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tracker = Tracker(studio.tracked_at(f"http://name:secret@127.0.0.1:{silent.getsockname()[1]}"))
        assert not any(tracker.sync() for _ in range(7))
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    err = capsys.readouterr().err
    assert err.count("did not answer") == 1 and "secret" not in err
    assert sync(studio)
    assert_whole(client)


@pytest.mark.parametrize("uri", ["http://name:secret@127.0.0.1:{port}", "sqlite:///{folder}"])
def test_a_backend_that_refuses_is_not_waited_for(studio, uri, unused_port, monkeypatch, capsys):
    studio.cycle()
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    assert not Tracker(studio.tracked_at(uri.format(port=unused_port, folder=studio.root))).sync()
    assert not any(pauses) and "secret" not in capsys.readouterr().err


def in_a_child(studio, die_after=None):
    """A real process, which kills itself right after a call to MLflow's client."""
    from mlflow import MlflowClient
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

    # No connection may be shared with the child.
    for engine in (
        *Tracking._engine_map.values(),
        *Registry._engine_map.values(),
        studio.workspace.store.engine,
    ):
        engine.dispose()
    if child := os.fork():
        return child
    try:
        if die_after:
            owner, name = die_after if isinstance(die_after, tuple) else (MlflowClient, die_after)
            call = getattr(owner, name)
            setattr(owner, name, lambda *a, **k: (call(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
        os._exit(0 if sync(studio) else 1)
    finally:
        os._exit(2)


def ending(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_kills_in_the_middle_of_a_sync_leave_no_duplicate(studio):
    from mlflow import MlflowClient
    from mlflow.store.db.utils import InitialBase

    studio.cycle()
    steps = [(InitialBase.metadata, "create_all"), "create_experiment", "create_registered_model"]
    steps += ["create_run", "log_batch", "create_run", "log_artifacts", "log_inputs", "set_terminated"]
    steps += ["log_artifact", "create_model_version", "update_model_version", "set_registered_model_alias"]
    for step in steps:
        assert ending(in_a_child(studio, step)) == -signal.SIGKILL, step
    assert sync(studio)
    assert_whole(MlflowClient(*[location.tracking_uri(studio.workspace)] * 2))


def test_processes_that_sync_at_once_leave_no_duplicate(studio, client):
    studio.cycle()
    assert list(map(ending, [in_a_child(studio) for _ in range(3)])) == [0, 0, 0]
    assert_whole(client)


@pytest.fixture
def dashboard(studio, client, unused_port):
    """Its address. It leans on functions that MLflow does not document, and these tests hold it to them."""
    studio.cycle()
    command = [sys.executable, "-m", "verdigris.pipeline.cli", "mlflow", "--no-browser"]
    command += ["--port", str(unused_port), "--set", "workspace=work"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_dashboard_catches_up_keeps_to_itself_and_serves_as_a_tracking_server(studio, client, dashboard):
    assert_whole(client)
    with httpx.Client(base_url=dashboard, timeout=30) as browser:
        page = browser.get("/").text
        assert "#/experiments/1/runs?workflowType=machine_learning" in page and "default-src 'self'" in page
        image = run_named(client, "cycle 1").data.tags[NOTE].split("![reliability](")[1].split(")")[0]
        assert "Reliability diagram" in browser.get(image).text
        assert browser.get("/", headers={"Host": "elsewhere.example"}).status_code == 403
        deletion = {"json": {"experiment_id": "1"}, "headers": {"Origin": "https://elsewhere.example"}}
        assert browser.post("/ajax-api/2.0/mlflow/experiments/delete", **deletion).status_code == 403
        assert browser.get("/ajax-api/3.0/mlflow/ui-telemetry").json()["disable_ui_telemetry"]
        assert browser.get("/ajax-api/3.0/mlflow/assistant/config").status_code == 404

    studio.cycle(WORSE)
    assert Tracker(studio.tracked_at(dashboard)).sync(running=False)
    assert client.get_model_version_by_alias("verdigris", "green").tags["outcome"] == "rejected"
    assert "What to try" in run_named(client, "cycle 2").data.tags[NOTE]
