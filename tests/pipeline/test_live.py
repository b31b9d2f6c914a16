"""The whole loop on live traffic: a real gateway process, a tiny model, and the command line."""

import json
from pathlib import Path

import pytest

from verdigris.core.live import Draw, Feedback, GatewayRecord, Served
from verdigris.core.records import Interaction
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.loading import load_settings
from verdigris.core.traffic import Traffic
from verdigris.data.readers.problems import problem_of
from verdigris.pipeline.cycle import run_cycle
from verdigris.pipeline.live_demo import send_traffic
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
