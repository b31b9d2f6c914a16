"""What keeps work on a large store bounded, shown on a small one."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import event, insert

from verdigris.core.live import Feedback, GatewayRecord, Served
from verdigris.core.records import Interaction, ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.root import Settings
from verdigris.core.tables.cycles import events
from verdigris.core.traffic import Traffic, calls_of, shadow_id
from verdigris.pipeline import forgetting
from verdigris.pipeline.chores import Chores
from verdigris.pipeline.gathering import gather, gathered, has_new_traffic
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.tracking.tracker import Tracker
from verdigris.pipeline.unattended.facts import schedule_facts
from verdigris.pipeline.webhook import deliver_events
from verdigris.pipeline.workspace import Workspace

BASE = ModelVersion(base_hash="base")


@pytest.fixture
def here(verdigris, monkeypatch):
    settings = {"workspace": "work", "traffic": {"calls_per_cycle": 6}}
    Path("verdigris.yaml").write_text(json.dumps(settings))
    workspace = Workspace(Settings(**settings))
    workspace.syncs = []
    monkeypatch.setattr(Tracker, "sync", lambda *_, **__: workspace.syncs.append(1))
    return workspace


def record(store, *ids, **details):
    for id in map(str, ids):
        answer = Interaction(id=id, prompt="Which?", response="7")
        Traffic(store).record("one", [Served(interaction=answer, time=store.clock(), **details)])


def is_running(store, stored_until):
    Traffic(store).report(GatewayRecord(id="one", address="", seen=store.clock(), stored_until=stored_until))


def new_cycle(workspace):
    gather(cycle := Cycle(workspace, workspace.store.begin_cycle("base", BASE).number, BASE))
    return cycle


def copied(cycle):
    return [int(call.served.interaction.id) for call in gathered(cycle)]


def test_a_cycle_copies_the_latest_calls_and_some_older_ones_with_feedback(here, capsys):
    record(here.store, *range(5))
    for id in "0123":
        Traffic(here.store).add_feedback(id, Feedback(rating=1))
    assert copied(new_cycle(here)) == [0, 1, 2, 3, 4] and "calls_per_cycle" not in capsys.readouterr().err
    record(here.store, *range(5, 20))
    assert copied(cycle := new_cycle(here)) == [1, 2, 3, 17, 18, 19] and not has_new_traffic(cycle)
    assert "traffic.calls_per_cycle" in capsys.readouterr().err


def test_a_call_that_is_committed_after_a_later_one_is_not_passed_over(here):
    store = here.store
    is_running(store, stored_until=(stamped := store.clock()) - 1)
    record(store, 1)
    cycle = new_cycle(here)
    store.clock = lambda: stamped
    record(store, 0)
    gather(cycle)
    assert copied(cycle) == [1, 0]


def test_a_deletion_of_several_rounds_leaves_nothing(here, monkeypatch):
    monkeypatch.setattr(forgetting, "_CALLS_IN_A_ROUND", 2)
    record(here.store, *range(4), user="ann")
    record(here.store, 4, user="bob")
    cycle = new_cycle(here)
    assert forgetting.forget(here, *calls_of(user="ann"), "went", "tester") == (4, [1])
    assert copied(cycle) == [4] and len(list(Traffic(here.store).read())) == 1
    assert [each.reason for each in here.store.events()] == ["4 calls went."]


def test_forget_waits_for_a_copy_that_is_still_being_answered(here, verdigris, monkeypatch):
    store = here.store
    is_running(store, stored_until=store.clock())
    record(store, "a")

    def answer(_):
        record(store, shadow_id("a"), copy_of="a")
        is_running(store, stored_until=store.clock())

    monkeypatch.setattr(forgetting, "time", SimpleNamespace(monotonic=lambda: 0, sleep=answer))
    assert "Deleted 2 calls" in verdigris("forget", "--id", "a").out


def test_a_rollback_leaves_mlflow_to_a_running_gateway(here, verdigris):
    store, first = here.store, ModelVersion(base_hash="base", adapter_hash="first")
    store.promote(1, BASE, first, "")
    store.promote(2, first, ModelVersion(base_hash="base", adapter_hash="second"), "")
    assert verdigris("rollback").status == 0 and len(here.syncs) == 1
    chores = Chores(here)
    chores.tick()
    is_running(store, stored_until=0)
    assert verdigris("rollback").status == 0 and len(here.syncs) == 1
    chores.tick()
    chores.tick()
    assert len(here.syncs) == 2


def test_what_a_gateway_repeats_costs_no_more_as_its_history_grows(here, receiver):
    store, steps = here.store, []
    rollouts = Rollouts(store)
    event.listen(
        store.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 1)
    )

    def look():
        assert rollouts.routes()["general"].blue == store.serving().version
        deliver_events(here)
        assert schedule_facts(here)["webhook"]["waiting"] == 0

    def cost(more):
        for number in range(more // 20):
            store.promote(1, BASE, BASE, str(number))
        look()
        with store.engine.begin() as connection:
            status = {"time": 0, "field": "general", "action": "status", "actor": "admin", "reason": ""}
            connection.execute(insert(events), [status] * more)
        steps.clear()
        look()
        return len(steps)

    cost(20)  # It also sets the webhook up.
    assert cost(20) >= cost(400)
