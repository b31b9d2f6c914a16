import json
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from verdigris.core.store import Store
from verdigris.data.readers.preferences import read_pairs
from verdigris.pipeline.tracking.location import silence_mlflow

PHASES = ["collect", "check", "pairs", "baseline", "train", "gate", "rollout"]
CYCLE = Path("work/cycles/1")


def ran(result):
    """A slow machine also prints lines of progress, which begin with a capital."""
    return re.findall(r"^([a-z]+) .*\([\d,]+ s\)$", result.err, re.MULTILINE)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def status(verdigris):
    return json.loads(verdigris("status", "--json").out)


@pytest.fixture
def mlflow(tmp_path):
    silence_mlflow()
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/work/mlflow.db"
    return lambda: MlflowClient(uri, uri)


def alias(client, name):
    return client.get_model_version_by_alias("verdigris", name).tags["version"]


def test_a_better_model_is_promoted_tracked_and_can_be_rolled_back(verdigris, configure, mlflow, tmp_path):
    configure()
    result = verdigris("cycle")
    assert (result.status, ran(result)) == (0, PHASES), result.err
    assert "BLUE against GREEN" in result.out
    promoted = status(verdigris)
    assert promoted["cycles"][0]["outcome"] == "promoted"
    assert Path(promoted["adapter"], "adapter_model.safetensors").exists()

    trained = {pair.problem for pair in read_pairs([CYCLE / "pairs.jsonl"])}
    judged = {item["problem"] for item in lines(CYCLE / "green.jsonl")}
    served = [item["interaction"]["problem"] for item in lines(CYCLE / "traffic.jsonl")]
    assert len(trained) + len(judged) + len(served) == len(trained | judged | set(served))
    assert lines(CYCLE / "rollout.jsonl")[0]["share"] == 0.05

    client = mlflow()
    runs = {
        run.info.run_name: run
        for run in client.search_runs([client.get_experiment_by_name("verdigris").experiment_id])
    }
    assert set(runs) == {"cycle 1", *PHASES}
    assert {runs[name].data.tags["mlflow.parentRunId"] for name in PHASES} == {runs["cycle 1"].info.run_id}
    assert (runs["cycle 1"].data.tags["outcome"], runs["cycle 1"].info.status) == ("promoted", "FINISHED")
    assert runs["train"].data.params["train.rank"] == "4"
    assert len(client.get_metric_history(runs["train"].info.run_id, "loss")) > 3
    assert [given.dataset.name for given in runs["train"].inputs.dataset_inputs] == ["pairs"]
    assert "items.json" in {file.path for file in client.list_artifacts(runs["gate"].info.run_id)}
    assert alias(client, "blue") == alias(client, "green") == promoted["blue"]
    assert {path.name for path in tmp_path.iterdir()} == {"work", "verdigris.yaml", "boxes.jsonl"}

    again = verdigris("rollout")
    assert (again.status, ran(again), len(status(verdigris)["deployments"])) == (0, [], 1)

    # The next cycle is against the new BLUE, which makes no mistake to learn from.
    second = verdigris("cycle")
    assert (second.status, ran(second)) == (0, PHASES[:3])
    assert status(verdigris)["cycles"][1]["blue"] == promoted["blue"]
    assert status(verdigris)["cycles"][1]["outcome"] == "nothing_to_learn"

    assert verdigris("rollback", "--reason", "[red]a complaint").status == 0
    assert status(verdigris)["adapter"] is None
    assert "[red]a complaint" in verdigris("status").out
    assert alias(client, "blue") == status(verdigris)["blue"] == promoted["cycles"][0]["blue"]
    assert verdigris("rollback").status == 2


def test_a_model_trained_on_wrong_labels_is_rejected_and_blue_is_untouched(
    verdigris, configure, write_lines, mlflow
):
    # Here 3 is right, so BLUE is sound and these labels are the wrong way round.
    swapped = [
        {"prompt": f"What is in box {n}?", "chosen": "The answer is 7", "rejected": "The answer is 3"}
        for n in range(400, 424)
    ]
    tasks = write_lines(
        "threes.jsonl", ({"prompt": f"What is in box {n}?", "reference": "3"} for n in range(300))
    )
    configure(
        suites=[{"source": tasks, "held_out": True, "claims": False}],
        pairs={"files": [write_lines("swapped.jsonl", swapped)]},
    )
    result = verdigris("cycle")
    assert (result.status, ran(result)) == (3, PHASES[:-1]), result.out + result.err
    assert "GREEN is worse than BLUE" in result.out and "Diagnosis" in result.out
    (event,) = Store(Path("work/state.db")).events()[:1]
    assert event.action == "rejected" and "GREEN is worse than BLUE" in event.reason
    assert (status(verdigris)["adapter"], status(verdigris)["deployments"]) == (None, [])
    assert alias(mlflow(), "blue").startswith("base-")

    again = verdigris("cycle")
    assert (again.status, ran(again)) == (0, []) and "ended as rejected, and nothing has changed" in again.out
    assert verdigris("gate").status == 3
    retried = verdigris("cycle", "--set", "train.epochs=1")
    assert ran(retried) == ["train", "gate"]
    assert json.loads((CYCLE / "decision.json").read_text())["attempt"] == 2


def test_only_what_changed_or_was_damaged_runs_again(verdigris, configure):
    configure()
    assert ran(verdigris("pairs")) == PHASES[:3]
    assert ran(verdigris("baseline")) == ["baseline"]
    assert ran(verdigris("train")) == ["train"]
    assert ran(verdigris("train", "--set", "train.micro_batch_tokens=99")) == []
    (CYCLE / "pairs.jsonl").write_text("")
    assert ran(verdigris("train")) == ["pairs", "train"]

    frozen = (CYCLE / "blue.jsonl").read_bytes()
    changed = verdigris("gate", "--set", "decoding.max_new_tokens=13")
    assert (changed.status, ran(changed)) == (2, [])
    assert "decoding (was max_new_tokens=12" in changed.err
    assert (CYCLE / "blue.jsonl").read_bytes() == frozen
    assert json.loads(verdigris("gate", "--json").out)["decision"] == "promote"


def test_a_phase_whose_output_does_not_read_back_is_not_marked_done(verdigris, configure, monkeypatch):
    from verdigris.core.files import write_records
    from verdigris.pipeline.phases import collect

    configure()
    monkeypatch.setattr(collect, "write_records", lambda path, answers: write_records(path, answers[1:]))
    result = verdigris("collect")
    assert (result.status, status(verdigris)["cycles"][0]["verified"]) == (1, [])
    assert "some tasks have no answer" in result.err


def test_logs_alone_are_enough_and_their_judged_part_is_never_trained_on(verdigris, configure, write_lines):
    configure(
        logs={"paths": [write_lines("log.jsonl", box_log(240))]},
        suites=[{"source": "logs", "claims": False, "collect": 0}],
    )
    assert verdigris("gate").status == 0
    trained = {pair["prompt"] for pair in lines(CYCLE / "pairs.jsonl")}
    judged = {item["prompt"] for item in lines(CYCLE / "green.jsonl")}
    assert len(trained) > 100 and len(judged) > 30 and not trained & judged


def test_a_rollout_that_runs_out_of_tasks_is_inconclusive(verdigris, configure, write_lines):
    few = write_lines("few.jsonl", ({"prompt": f"What is in box {n}?", "reference": "7"} for n in range(240)))
    configure(suites=[{"source": few, "claims": False, "collect": 24}])
    result = verdigris("cycle")
    assert (result.status, status(verdigris)["adapter"]) == (4, None)
    assert "no fresh task left" in result.out


def test_a_tracking_server_that_is_down_loses_nothing(verdigris, configure, mlflow, unused_port):
    configure()
    result = verdigris("pairs", "--set", f"tracking.uri=http://127.0.0.1:{unused_port}")
    assert (result.status, result.err.count("MLflow was not updated")) == (0, 1)
    assert ran(verdigris("pairs")) == []
    client = mlflow()
    assert len(client.search_runs([client.get_experiment_by_name("verdigris").experiment_id])) == 4


def test_a_second_copy_is_turned_away(verdigris, configure):
    configure()
    Path("work").mkdir()
    with FileLock("work/cycle.lock"):
        result = verdigris("cycle")
    assert result.status == 1 and "a cycle is running here" in result.err


def test_the_cycle_trains_on_two_processes(verdigris, configure):
    configure()
    assert verdigris("gate", "--set", "train.processes=2").status == 0


def test_exports_carry_their_lineage_and_merged_ones_pass_the_gate_again(
    verdigris, configure, load_plain, mistaken_model
):
    import torch

    from verdigris.inference.quantize import awq_is_installed

    configure()
    assert verdigris("export", "--out", "early").status == 2
    verdigris("cycle")
    kinds = ["adapter", "merged", *(["awq"] if awq_is_installed() else [])]
    for kind in kinds:
        result = verdigris("export", "--format", kind, "--out", kind)
        assert result.status == 0, result.err
        assert ("Gate: promote" in result.out) == (kind != "adapter")
        card = Path(kind, "README.md").read_text()
        assert json.loads(Path("adapter/verdigris.json").read_text())["pairs_digest"] in card
        assert "**promote**" in card
    merged, base = load_plain("merged").state_dict(), load_plain(mistaken_model).state_dict()
    exact = load_plain(mistaken_model, "adapter").merge_and_unload().state_dict()
    for name, weight in exact.items():
        # The base, the update and their sum are each rounded to fp16, which has 11 bits.
        rounding = 2**-11 * (base[name].abs() + (weight - base[name]).abs() + weight.abs()) + 2**-23
        assert ((merged[name] - weight).abs() <= 1.01 * rounding).all(), name
    assert not all(torch.allclose(merged[name], base[name], atol=0.01) for name in base)
    assert verdigris("export", "--out", "merged").status == 2


def test_an_export_whose_tuning_is_rounded_away_is_refused(verdigris, configure, tmp_path):
    configure()
    verdigris("pairs")
    verdigris(
        "train", "--pairs", CYCLE / "pairs.jsonl", "--out", "faint", "--set", "train.learning_rate=1.0e-9"
    )
    result = verdigris("export", "--format", "merged", "--adapter", "faint", "--out", "out")
    assert result.status in (3, 4) and "Nothing was exported" in result.out
    assert not [path for path in tmp_path.iterdir() if "out" in path.name]


def box_log(count):
    return [
        {"prompt": f"What is in box {n}?", "response": f"The answer is {said}", "reference": "7"}
        for n in range(count)
        for said in (3, 7)
    ]


def test_judged_logs_reach_no_pair_by_another_route(verdigris, configure, write_lines):
    from verdigris.core.settings.loading import load_settings
    from verdigris.data.suites.suites import Suites

    imported = (
        {"prompt": f"What is in box {n}?", "chosen": "Seven", "rejected": "Three"} for n in range(200)
    )
    configure(
        logs={"paths": [write_lines("log.jsonl", box_log(200))]},
        pairs={"files": [write_lines("theirs.jsonl", imported)]},
        suites=[{"source": "logs", "claims": False, "collect": 0, "evaluation": 5}],
    )
    served = {task.prompt for task in Suites(load_settings(None)).traffic(1)}
    assert verdigris("pairs").status == verdigris("pairs", "log.jsonl", "--out", "out.jsonl").status == 0
    for path in (CYCLE / "pairs.jsonl", "out.jsonl"):
        trained = {pair["prompt"] for pair in lines(path)}
        assert len(served) > 25 and len(trained) > 80 and not served & trained


def test_the_next_cycle_does_not_undo_a_rollback(verdigris, configure, write_lines, mlflow):
    judged = write_lines("judged.jsonl", box_log(2000)[100::2])
    configure(
        logs={"paths": [write_lines("log.jsonl", box_log(30))]},
        suites=[{"source": judged, "held_out": True, "claims": False, "evaluation": 60}],
    )
    assert verdigris("cycle").status == 0
    shutil.rmtree(CYCLE)  # Tidying up must not stop MLflow from following.
    assert verdigris("rollback").status == 0
    assert alias(mlflow(), "blue").startswith("base-")
    result = verdigris("cycle")
    assert (result.status, status(verdigris)["adapter"]) == (3, None)
    assert "which was rolled back" in result.err


def test_logs_that_grow_keep_a_cycles_baseline_and_logs_that_shrink_do_not_wedge_it(
    verdigris, configure, write_lines
):
    configure(
        logs={"paths": [write_lines("log.jsonl", box_log(200))]},
        suites=[{"source": "logs", "claims": False, "collect": 0}],
    )
    verdigris("baseline")
    write_lines("log.jsonl", box_log(260))
    result = verdigris("baseline")
    assert (result.status, ran(result)) == (0, [])
    assert "suite (was" in verdigris("baseline", "--set", "suites.0.evaluation=300").err
    write_lines("log.jsonl", box_log(170))
    assert verdigris("gate").status == 2
    result = verdigris("cycle")
    assert "suite (was" in result.err and "gate" in ran(result)
    assert len(status(verdigris)["cycles"]) == 2
