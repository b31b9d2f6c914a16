"""The whole loop on live traffic: a real gateway process, a tiny model, and the command line."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from verdigris.core.live import Draw, Feedback, GatewayRecord, Served
from verdigris.core.records import CheckedInteraction, Interaction, ModelVersion, Verdict
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.loading import load_settings
from verdigris.core.settings.root import Settings
from verdigris.core.traffic import Traffic, calls_of
from verdigris.data.readers.problems import problem_of
from verdigris.data.repairs import Repairs
from verdigris.pipeline import forgetting, scrubbing
from verdigris.pipeline.cycle import run_cycle
from verdigris.pipeline.gathering import gather
from verdigris.pipeline.live_demo import send_traffic
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.tracking.tracker import Tracker
from verdigris.pipeline.workspace import Workspace

SECRET = "9091"


def workspace():
    return Workspace(load_settings(None))


def has_served(store):
    Traffic(store).report(GatewayRecord(id="gone", address="", seen=0, stored_until=0))


def store_failures(store, numbers, user, **details):
    """Wrong answers whose reference comes later, by feedback."""
    traffic = Traffic(store)
    for number in numbers:
        prompt, id = f"What is in box {number}?", f"chatcmpl-{number}"
        answer = Interaction(id=id, prompt=prompt, problem=problem_of(prompt), response="The answer is 3")
        traffic.record("gone", [Served(**({"time": store.clock()} | details), interaction=answer, user=user)])
        traffic.add_feedback(id, Feedback(reference="7"))


def files_holding(text):
    return [
        str(path) for path in Path("work").rglob("*") if path.is_file() and text.encode() in path.read_bytes()
    ]


def test_live_traffic_promotes_what_the_gate_passed(configure, verdigris):
    configure(rollout={"feedback_seconds": 0.5, "canary_share": 0.3, "latency_ratio": 20})
    has_served(workspace().store)
    handed = verdigris("cycle", "--force")
    assert handed.status == 0 and "with the gateway" in handed.out and "No gateway is running" in handed.err
    assert json.loads(verdigris("status", "--json").out)["adapter"] is None
    assert "rolling out" in verdigris("cycle").out

    cycle, outcome = run_cycle(workspace())
    assert outcome == "rolling_out"
    send_traffic(cycle, [])
    found = json.loads(verdigris("status", "--json").out)
    assert found["blue"] == cycle.green.name and found["rollouts"][0]["phase"] == "promoted"
    calls = [json.loads(line) for line in verdigris("traffic").out.splitlines()]
    assert {call["model"] for call in calls} == {cycle.blue.name, cycle.green.name}
    assert all(call["feedback"] == {"reference": "7"} for call in calls)

    assert verdigris("promote").status == 2
    assert "BLUE is now the base model" in verdigris("rollback", "--reason", "Too keen.").out
    trail = [json.loads(line) for line in verdigris("audit", "--json").out.splitlines()]
    assert [event["action"] for event in trail if event["action"] != "status"] == [
        *("rollout", "shift", "promote", "rollback")
    ]
    assert trail[-1]["reason"] == "Too keen." and trail[-1]["actor"].startswith("operator")


def test_a_rolled_back_greens_failures_become_the_next_cycles_pairs(configure, verdigris):
    configure(rollout={"traffic": "live"})
    assert verdigris("cycle", "--force").status == 0
    store = workspace().store
    live = Rollouts(store).active()["general"]
    draw = Draw(rollout=live.number, side="green", green_probability=0.05)
    store_failures(store, range(70_000, 70_020), "ann", draw=draw)
    assert verdigris("pause").status == verdigris("resume").status == verdigris("rollback").status == 0
    assert verdigris("pairs").status == 0
    pairs = [json.loads(line) for line in Path("work/cycles/2/pairs.jsonl").read_text().splitlines()]
    repaired = [pair for pair in pairs if "rejected: gateway chatcmpl-700" in pair["origin"]]
    assert len(repaired) >= 10 and all("7" in str(pair["chosen"]) for pair in repaired)


def test_forgetting_leaves_no_copy_of_a_users_prompts(configure, verdigris):
    configure()
    store = workspace().store
    store_failures(store, [f"{SECRET}{digit}{SECRET}" for digit in range(8)], "ann")
    store_failures(store, range(80_000, 80_008), "bob")
    assert verdigris("pairs").status == 0
    asked = f"box {SECRET}"
    assert {"work/cycles/1/pairs.jsonl", "work/cycles/1/verdicts.jsonl"} < set(files_holding(asked))
    assert any("artifacts" in path for path in files_holding(asked))
    assert verdigris("forget").status == verdigris("forget", "--before", "3/4/2026").status == 2
    assert "Deleted 8 calls" in verdigris("forget", "--user", "ann").out
    assert files_holding(asked) == []
    assert "work/cycles/1/pairs.jsonl" in files_holding("box 8000")
    assert len(verdigris("traffic", "--user", "bob").out.splitlines()) == 8


@pytest.mark.parametrize(("days", "left"), [(30, 1), (None, 2)])
def test_retention_deletes_only_what_is_past_it(configure, verdigris, days, left):
    configure(traffic={"retention_days": days})
    store = workspace().store
    store_failures(store, [1], "ann", time=store.clock() - 31.5 * 86_400)
    store_failures(store, [2], "ann", time=store.clock() - 29.9 * 86_400)
    assert verdigris("forget", "--expired").status == 0
    assert [call.interaction.id for call in Traffic(store).read()] == ["chatcmpl-1", "chatcmpl-2"][-left:]


def test_blues_later_failures_do_not_crowd_out_a_rolled_back_greens():
    repairs = Repairs(6)
    for number, model in enumerate(["green"] * 2 + ["blue"] * 50):
        answer = Interaction(
            id="", prompt=f"{model} {number}", problem=str(number), response="3", model=model
        )
        repairs.see(CheckedInteraction(interaction=answer, verdict=Verdict(status="contradiction")))
    assert {task.prompt for task in repairs.tasks()} == {
        *("green 0", "green 1", "blue 48", "blue 49", "blue 50", "blue 51")
    }


@pytest.fixture
def copied(verdigris, monkeypatch):
    """Cycles 3 and 4 copy the traffic. `refreshed` has those whose texts in MLflow were replaced."""
    state = SimpleNamespace(refreshed=[])
    monkeypatch.setattr(Tracker, "refresh", lambda _, cycles: state.refreshed.extend(cycles))

    def make(database=None):
        here = Workspace(Settings(workspace="work", database=database))
        store, base = here.store, ModelVersion(base_hash="base")
        store.begin_cycle("base", base)
        store.begin_cycle("base", base)
        store_failures(store, [SECRET], "ann")
        store_failures(store, [80_000], "bob")
        for _ in range(2):
            gather(Cycle(here, store.begin_cycle("base", base).number, base))
        for number in (1, 2):
            here.cycle_folder(number).mkdir()
        return here

    state.make = make
    return state


def forget_ann(workspace):
    return forgetting.forget(workspace, *calls_of(user="ann"), "were deleted", "tester")


def test_forgetting_that_was_cut_short_still_reaches_mlflow_and_half_written_files(copied, monkeypatch):
    here = copied.make()
    (killed := here.cycle_folder(4) / ".verdicts.jsonl.x.partial").mkdir()
    (killed / "verdicts.jsonl").write_text(f"box {SECRET}")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Tracker, "refresh", lambda *_: 1 / 0)
        forget_ann(here)
    assert forget_ann(here) == (1, [3, 4]) and copied.refreshed == [3, 4]
    assert files_holding(f"box {SECRET}") == []


def test_forgetting_reaches_mlflow_for_cycles_whose_folders_were_deleted(copied):
    here = copied.make()
    for number in (1, 3):
        shutil.rmtree(here.cycle_folder(number))
    assert forget_ann(here).cycles == copied.refreshed == [3, 4]


def test_calls_deleted_on_another_machine_leave_the_cycles_files_too(copied, postgres_url, monkeypatch):
    here = copied.make(postgres_url)
    assert forget_ann(Workspace(Settings(workspace="elsewhere", database=postgres_url))) == (1, [])
    audits_left = reversed(range(len(scrubbing.cycle_folders(here))))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(scrubbing, "_scrub_audit", lambda *_: 1 / next(audits_left))  # Cut short at the last.
        forgetting.forget_expired(here)
    assert forgetting.forget_expired(here) == (0, [3, 4]) and copied.refreshed == [3, 4]
    assert files_holding(f"box {SECRET}") == [] and len(files_holding("box 80000")) == 2
