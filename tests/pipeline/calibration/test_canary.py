"""Live rollouts on answers that no check decides, and what a refit makes of them afterwards."""

import json

import pytest
from sqlalchemy import select

from verdigris.core.tables import metadata
from verdigris.pipeline.chores import Chores
from verdigris.serving.calibration.versions import Versions
from verdigris.serving.controls import Controls

pytestmark = pytest.mark.usefixtures("no_mlflow")
WORSE, BETTER, EQUAL = {"blue": 0.8, "green": 0.45}, {"blue": 0.45, "green": 0.9}, {"blue": 0.6, "green": 0.6}


def likes(favourite):
    return lambda side, _, chance: {"rating": float(chance < (0.95 if side == favourite else 0.4))}


def run(live, right, tell):
    while not live.state.decided:
        live.serve(100, right, tell)
        live.answer_the_queue()


def test_a_better_liked_and_less_often_right_green_is_not_promoted(go_live, database):
    live = go_live(database=database)
    run(live, WORSE, likes("green"))
    assert live.state.phase == "rolled_back" and live.store.deployments() == []
    assert 0 < live.state.evidence.labels < live.state.requests / 3


def test_a_truly_better_green_is_promoted_though_less_liked_and_needs_no_labels_to_retire(go_live, database):
    live = go_live(database=database, rollout={"cooldown_requests": 200, "deadline_requests": 2000})
    run(live, BETTER, likes("blue"))
    assert live.store.serving().version == live.green
    live.serve(300, BETTER)
    live.wait(24 * 3600)
    assert live.state.phase == "retired"


def test_labels_given_in_one_late_sitting_decide_as_well(go_live):
    live = go_live(rollout={"deadline_requests": 1500})
    live.serve(1800, BETTER, likes("green"))
    live.wait(1)
    assert live.state.requests < 20 and live.state.share == 0.3
    live.answer_the_queue()
    assert live.state.phase == "promoted"


def boasts(side, correct, _):
    """GREEN's users report its right answers, and BLUE's its wrong ones."""
    return {"correct": correct} if correct == (side == "green") else None


def complains(side, correct, _):
    return {"correct": False} if side == "green" and not correct else None


def test_who_volunteers_does_not_promote_an_equal_green(go_live, tmp_path):
    credulous = go_live(workspace="credulous", calibrator={"enabled": False})
    run(credulous, EQUAL, boasts)
    assert credulous.state.phase == "promoted"
    live = go_live()
    run(live, EQUAL, boasts)
    assert live.state.withdrawn and abs(live.state.gain) < 0.15


def test_more_complaints_are_not_more_mistakes(go_live):
    live = go_live()
    run(live, EQUAL, complains)
    assert live.state.withdrawn and "deadline" in live.state.reason


def test_with_no_rating_or_label_nothing_is_asked_or_held(go_live):
    live = go_live()
    live.serve(200, BETTER, lambda *_: {"correction": 'Say ,"rating": here', "signals": {"dwell": 3}})
    assert (live.state.requests, live.state.gain, live.queue.counts()) == (200, pytest.approx(0, abs=0.1), {})


def test_nobody_is_asked_about_an_image_and_such_calls_do_not_tip_the_test(go_live):
    live = go_live()
    live.serve(300, EQUAL, boasts, has_media=True)
    assert (live.queue.counts(), live.state.requests, live.state.early_requests) == ({}, 0, 300)


def test_calls_with_an_image_count_while_nearly_all_are_told_right_or_wrong(go_live):
    live = go_live()
    while not live.state.decided:
        live.serve(100, BETTER, lambda _, right, chance: chance < 0.97 and {"correct": right}, has_media=True)
        assert live.queue.counts() == {}
    assert live.state.phase == "promoted" and live.state.evidence.missing_labels > 0


def test_cannot_tell_lets_the_canary_go_on_at_once(go_live, verdigris, monkeypatch, tmp_path):
    live = go_live()
    live.serve(40, BETTER, likes("green"))
    (tmp_path / "typed").write_text("?\n" * 40)
    with (tmp_path / "typed").open() as typed:
        monkeypatch.setattr("sys.stdin", typed)
        shown = verdigris("label").out
    assert "Is clause" in shown and not any(word in shown for word in ("adapter", "base-", "green", "blue"))
    live.wait(1)
    assert live.state.requests == 40 and live.state.evidence.missing_labels > 0


@pytest.mark.parametrize(
    ("right", "policy", "actions"),
    [
        (WORSE, "roll_back", ["overturn", "rollback"]),
        (WORSE, "report", ["overturn"]),
        (BETTER, "roll_back", []),
    ],
)
def test_late_labels_overturn_only_a_bad_promotion(go_live, verdigris, label_by, right, policy, actions):
    live = go_live(calibrator={"on_overturn": policy}, rollout={"deadline_requests": 2000})
    live.serve(1000, right, likes("green"))
    Controls(live.store, live.workspace.settings.rollout, "tester").promote("Users love it.", force=True)
    before = live.store.last_event()
    label_by(lambda row: live.truth[f"call-{row['prompt'].split()[2]}"])
    said = json.loads(verdigris("calibrate", "--json").out)
    assert len(said["overturned"]) == bool(actions) and verdigris("calibrate").status == 0
    assert [event.action for event in live.store.events(before)] == actions
    assert (live.store.serving() is None) == ("rollback" in actions)


def test_a_running_gateway_refits_when_labels_have_come(go_live):
    live = go_live()
    chores, versions = Chores(live.workspace), Versions(live.store)
    live.serve(100, BETTER, likes("green"))
    asked = live.queue.counts()["canary"]
    for labelled, number in ((False, 0), (True, 1), (False, 1)):
        live.answer_the_queue() if labelled else None
        live.now += 601
        chores.tick()
        assert versions.last_number() == number
    assert versions.latest().calibrator.labels == asked


def test_forgetting_a_call_takes_its_label_request_and_outcome(go_live, verdigris, database):
    live = go_live(database=database)
    live.serve(30, BETTER, likes("green"))
    id = live.queue.waiting()[0].interaction.id
    live.answer_the_queue()

    def holding():
        tables = metadata.sorted_tables
        return {table.name for table in tables if f"'{id}'" in str(live.store.rows(select(table)))}

    assert holding() == {"interactions", "labels", "label_requests", "canary_outcomes"}
    assert verdigris("forget", "--id", id).status == 0
    assert holding() == set()
