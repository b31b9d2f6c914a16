"""Labels through the commands: the worked example, the file to fill in, and the terminal."""

import csv
import io
import json
from pathlib import Path

import pytest

from verdigris.core.live import Feedback, Served
from verdigris.core.records import Interaction
from verdigris.core.settings.loading import load_settings
from verdigris.core.tables import metadata
from verdigris.core.tables.live import interactions
from verdigris.core.traffic import Traffic
from verdigris.data.readers.problems import problem_of
from verdigris.pipeline.calibration.history import History
from verdigris.pipeline.calibration.status import label_status
from verdigris.pipeline.calibration.stored_calls import StoredCalls
from verdigris.pipeline.forgetting import forget
from verdigris.pipeline.workspace import Workspace
from verdigris.serving.calibration.label_queue import LabelQueue, enqueue
from verdigris.serving.calibration.labels import Answer, Labels


def evidence():
    history = History(Workspace(load_settings(None)))
    history.copy_labels()
    return history.read(history.recent())


def labels_by_prompt():
    found = evidence()
    return {found.answers[id].interaction.prompt: label for id, label in found.labels.items()}


@pytest.fixture
def log(settle, write_lines):
    def write(rows, **calibrator):
        usual = ({"id": n, "prompt": f"Q{n}", "response": "Perhaps so."} | row for n, row in enumerate(rows))
        named = {"columns": {"rating": "rating", "correct": "correct"}} | calibrator
        return settle(logs={"paths": [write_lines("log.jsonl", usual)]}, calibrator=named)

    return write


def test_the_sourced_answer_overtakes_the_confident_one_when_labels_arrive(
    counsel, verdigris, label_by, monkeypatch
):
    import numpy as np
    from mlflow import MlflowClient

    seeded = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=0: seeded(seed))

    def ranked():
        return json.loads(verdigris("rank", counsel.question, "--seed", 1, "--json").out)["candidates"]

    assert verdigris("calibrate").status == 0
    first, second = ranked()
    assert (first["response"], second["response"]) == (counsel.confident, counsel.sourced)
    assert 0.1 < second["share"] < first["share"]
    for _ in range(2):
        label_by(lambda row: counsel.truth.get((row["prompt"], row["response"])), "--count", 60)
    said = json.loads(verdigris("calibrate", "--json").out)
    first, second = ranked()
    assert (first["response"], first["label"], second["label"]) == (counsel.sourced, None, None)
    assert first["share"] > 0.9 and first["picked"] + second["picked"] == 1
    assert said["weights"]["verifiability"]["interval"]["low"] > 0
    assert said["weights"]["acceptance"]["interval"]["low"] < 0
    assert "version 2 (unchanged)" in verdigris("calibrate").out

    client = MlflowClient(f"sqlite:///{Path('work/mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name("verdigris").experiment_id])
    assert {run.info.run_name: run.data.metrics["labels"] for run in runs} == {
        "calibrator 1": 0,
        "calibrator 2": said["fitted_on"],
    }
    plots = client.list_artifacts(runs[0].info.run_id, "charts")
    assert {plot.path for plot in plots} == {"charts/trust.svg", "charts/reliability.svg"}


@pytest.mark.parametrize(
    "saved",
    [
        "id,correct\n0,yes\n1,no\n2,\n",
        "\ufeffLabels for March;;\r\n;;\r\nID;Correct;Note\r\n0;WAHR;a, b\r\n;;\r\n1;FALSCH;\r\n2;;\r\n",
        "Correct\tid\n TRUE \t0\n0\t1\n",
        '{"id": 0, "correct": true}\n{"id": 1.0, "correct": 0}\n',
        "id,correct\n0.0,1.0\n1.0,0.0\n",
        "id;correct\n0;1,00\n1;N\n0;Y\n",
    ],
)
def test_labels_are_read_as_spreadsheets_save_them(log, verdigris, saved):
    log([{}] * 3)
    Path("labels.csv").write_text(saved, encoding="utf-8", newline="")
    assert verdigris("label", "--import", "labels.csv").status == 0
    assert labels_by_prompt() == {"Q0": True, "Q1": False}


def test_bad_rows_are_named_and_the_others_are_kept(log, verdigris):
    log([{}, {}, {}, {"id": "twice"}, {"id": "twice"}, {}])
    rows = "id,correct", "0,yes", "1,maybe", "2,yes", "2,no", "twice,no", "absent,no", ",yes", "5,no"
    Path("labels.csv").write_text("\n".join(rows))
    ran = verdigris("label", "--import", "labels.csv")
    assert ran.status == 2 and "Saved 2 labels" in ran.out
    assert all(f"labels.csv, line {line}" in ran.err for line in range(3, 9))
    assert labels_by_prompt() == {"Q0": True, "Q5": False}
    assert verdigris("label", "--out", "labels.csv").status == 2
    assert Path("labels.csv").read_text() == "\n".join(rows)
    Path("other.csv").write_text("id,verdict\n1,yes\n")
    assert '"correct"' in verdigris("label", "--import", "other.csv").err
    Path("empty.csv").touch()
    assert "empty.csv: it has no rows" in verdigris("label", "--import", "empty.csv").err


def test_users_text_stays_text(log, verdigris, monkeypatch):
    log([{"prompt": "=SUM(1,2)", "response": " @cmd [bold red]no[/] \x1b[2J\nPrompt", "model": "secret"}])
    assert verdigris("label", "--out", "labels.csv").status == 0
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["prompt"], row["response"]) == ("'=SUM(1,2)", "'@cmd [bold red]no[/]  [2J\nPrompt")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    shown = verdigris("label").out
    assert "[bold red]no[/]" in shown and "\x1b" not in shown and "secret" not in shown + str(row)
    assert shown.splitlines().count("Prompt") == 1


@pytest.mark.parametrize("delimiter", ",;")
def test_no_cell_is_a_formula_whichever_delimiter_the_spreadsheet_expects(log, verdigris, delimiter):
    log([{"prompt": "\uff1d1+1", "response": 'So;=1+1;"+2;\n-3+3\n@SUM(1)'}])
    assert verdigris("label", "--out", "labels.csv").status == 0
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert "SUM" in str(cells) and not [cell for cell in cells if cell.startswith(tuple("=+-@\uff1d"))]


def test_a_column_that_is_not_named_is_pointed_out_and_not_read(log, verdigris):
    log([{"rating": 1, "correct": "yes"}], columns={})
    ran = verdigris("calibrate")
    assert ran.status == 2 and "calibrator.columns.rating" in ran.err and evidence().labels == {}


def test_the_terminal_keeps_each_label_and_asks_only_what_is_open(log, verdigris, monkeypatch):
    log([{}] * 5 + [{"response": "The answer is 3", "reference": "7"}, {"response": ""}])
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nwhat\nNo\ns\n?\nq\n"))
    assert "5 of 5" in verdigris("label").out
    assert sorted(labels_by_prompt().values()) == [False, False, True]
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert "1 of 2" in verdigris("label").out


def test_the_one_open_answer_is_found_among_many_that_checks_decide(log, label_by):
    log([{"response": "The answer is 3", "reference": "7"}] * 400 + [{}])
    assert [row["prompt"] for row in label_by(lambda _: True, "--count", 1)] == ["Q400"]


def test_columns_give_ratings_truth_and_signals(log, verdigris):
    rows = [{"Stars": 5, "ok": "yes", "meta": {"dwell": 12}}, {"Stars": 2, "ok": 0}, {"Stars": ""}]
    columns = {
        "rating": "stars",
        "worst_rating": 1,
        "best_rating": 5,
        "correct": "ok",
        "signals": ["meta.dwell"],
    }
    log(rows, columns=columns)
    values = [each.values for each in evidence().signals]
    assert [each.get("acceptance") for each in values] == [1, 0.25, None] and 12 in values[0].values()
    Path("labels.csv").write_text("id,correct\n1,yes\n")
    verdigris("label", "--import", "labels.csv")
    assert labels_by_prompt() == {"Q0": True, "Q1": True}
    log(rows, columns=columns | {"correct": ""})
    assert labels_by_prompt() == {"Q1": True}


def test_a_column_that_means_something_else_is_left_out_whole(log, verdigris):
    log([{"rating": 1, "correct": "1"}, {"rating": 4, "correct": "18"}])
    ran = verdigris("calibrate")
    assert ran.status == 2 and "line 2" in ran.err and "best_rating" in ran.err
    assert evidence().labels == {} and all("acceptance" not in each.values for each in evidence().signals)


def test_a_calls_label_is_feedback_and_counts_in_the_rate(settle, verdigris, database):
    workspace = settle(database=database)
    store, hour = workspace.store, 3600
    calls = [
        Served(
            interaction=Interaction(id=f"c{n}", prompt="Why\0?", response="So."),
            time=store.clock() - n * hour,
        )
        for n in (1, 3, 8)
    ]
    Traffic(store).record("one", calls)
    assert label_status(workspace) is None
    rival = calls[0].interaction.model_copy(update={"id": "c1/rival", "response": "Otherwise."})
    with store.engine.begin() as connection:
        enqueue(connection, [Answer(interaction=rival, call="c1")], "arbiter")
    assert LabelQueue(store).counts() == {"arbiter": 1}
    Path("labels.csv").write_text("id,correct\nc1,yes\nc3,no\nc8,yes\n")
    assert "3.0 a day" in verdigris("label", "--import", "labels.csv").out
    assert Traffic(store).get("c3").feedback.correct is False
    assert label_status(workspace)["median_delay_hours"] == pytest.approx(3, abs=0.1)
    verdigris("label", "--out", "asked.csv")
    Path("asked.csv").write_text(Path("asked.csv").read_text().replace('"",', '"no",', 1).upper())
    verdigris("label", "--import", "asked.csv")
    assert Labels(store).known(["c1/rival"]) == {"c1/rival": False} and LabelQueue(store).counts() == {}
    assert Traffic(store).get("c1").feedback.correct is True


def test_a_call_that_is_forgotten_while_labels_are_chosen_leaves_no_copy(settle, verdigris, monkeypatch):
    workspace, read = settle(), History.read
    calls = [Served(interaction=Interaction(id=id, prompt="Why?", response="So."), time=0) for id in "ab"]
    Traffic(workspace.store).record("one", calls)

    def read_then_forget(history, ids):
        found = read(history, ids)
        forget(workspace, interactions.c.id == "a", "were forgotten", "tester")
        return found

    monkeypatch.setattr(History, "read", read_then_forget)
    assert verdigris("label", "--out", "labels.csv").status == 0
    assert LabelQueue(workspace.store).find("ab").keys() == {"b"}


def test_the_store_keeps_no_text_of_a_log_that_was_labelled(log, label_by):
    store = log([{"prompt": "My secret"}]).store
    label_by(lambda _: True)
    assert labels_by_prompt() == {"My secret": True}
    assert not any("secret" in str(store.rows(table.select())) for table in metadata.sorted_tables)


def test_an_old_labelled_call_keeps_its_context_and_no_other_old_call_is_read(settle, database, monkeypatch):
    workspace = settle(database=database, calibrator={"window": 100})
    traffic, moons = Traffic(workspace.store), "How many moons has Mars?"

    def call(id, prompt, time, user=None, **more):
        said = {"prompt": prompt, "problem": problem_of(prompt), "response": "The answer is 2"}
        return Served(interaction=Interaction(id=id, **said, **more), time=time, user=user)

    old = [
        call("ann", moons, 0, "ann"),
        call("bob", "Why so?", 1, "bob", session="desk"),
        call("peer", moons, 2),
        call("bob-elsewhere", "And then?", 3, "bob", session="phone"),
        call("ann-again", f"{moons} Please.", 4, "ann"),
        call("bob-again", "So why?", 5, "bob", session="desk"),
    ]
    traffic.record("one", [*old, *(call(f"c{n}", f"Q{n}", 10 + n) for n in range(150))])
    traffic.add_all((id, Feedback(correct=True)) for id in ("ann", "bob"))
    asked, records = set(), StoredCalls.records
    monkeypatch.setattr(StoredCalls, "records", lambda calls, ids: asked.update(ids) or records(calls, ids))
    ann, bob, *latest = evidence().signals
    assert (ann.values["agreement"], ann.values["reasked"], bob.values["reasked"]) == (1, 1, 1)
    assert [each.id for each in latest] == [f"c{n}" for n in range(50, 150)]
    assert asked - {each.id for each in latest} == {"ann", "bob", "peer", "ann-again", "bob-again"}


def test_a_prompts_answers_are_found_in_both_the_logs_and_the_calls(log, database):
    log([{"prompt": "Shared"}, {"prompt": "Alone"}])
    workspace = Workspace(load_settings(None).model_copy(update={"database": database}))
    prompts = {"a": "Twice", "b": "Shared", "c": "Twice", "d": "Once", "e": "Only once"}
    answers = (
        Interaction(id=id, prompt=p, problem=problem_of(p), response="So.") for id, p in prompts.items()
    )
    Traffic(workspace.store).record("one", [Served(interaction=each, time=0) for each in answers])
    history = History(workspace)
    (logged,) = history.answering("Shared") - {"b"}
    assert history.answering("b") == history.answering(logged) == {logged, "b"}
    assert (history.contested(9), history.contested(1)) == ({logged, *"abc"}, {logged, "c"})


def test_an_old_labelled_answer_keeps_its_context_outside_the_window(log):
    asked = {"prompt": "How many moons has Mars?", "session": "ann"}
    old = [
        asked | {"response": "The answer is 2", "timestamp": "2026-01-01T10:00Z", "correct": True},
        asked | {"response": "So the answer is 2", "timestamp": "2026-01-01T10:01Z"},
    ]
    log(old + [{}] * 150, window=100)
    found = evidence()
    (labelled,) = (each for each in found.signals if each.id in found.labels)
    assert len(found.signals) == 101 and (labelled.values["agreement"], labelled.values["reasked"]) == (1, 1)
