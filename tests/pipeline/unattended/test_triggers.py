import json
import re
import time
from pathlib import Path

import pytest
from sqlalchemy import insert

from verdigris.core.rollouts import Rollouts
from verdigris.core.store import Store
from verdigris.core.tables.live import interactions
from verdigris.pipeline import workspace as workspaces
from verdigris.pipeline.tracking.tracker import Tracker
from verdigris.pipeline.unattended import meter
from verdigris.promotion import rollout


def ran(result):
    return re.findall(r"^([a-z]+) .*\([\d,]+ s\)$", result.err, re.MULTILINE)


def facts(verdigris):
    return json.loads(verdigris("schedule", "status", "--json").out)


@pytest.fixture
def syncs(monkeypatch):
    """MLflow is left out here, and its calls counted."""
    calls = []
    monkeypatch.setattr(Tracker, "sync", lambda *_, **__: calls.append(1) or True)
    return calls


@pytest.fixture
def from_logs(configure, write_lines, syncs):
    """The log says that 7 is right and the suite that 3 is, so every GREEN is rejected."""

    def write(mistakes, **changes):
        log = (
            {"prompt": f"What is in box {n}?", "response": f"The answer is {said}", "reference": "7"}
            for n in range(400, 400 + mistakes)
            for said in (3, 7)
        )
        threes = ({"prompt": f"What is in box {n}?", "reference": "3"} for n in range(200))
        configure(
            logs={"paths": [write_lines("log.jsonl", log)]},
            suites=[
                {
                    "source": write_lines("3.jsonl", threes),
                    "held_out": True,
                    "claims": False,
                    "evaluation": 40,
                }
            ],
            **changes,
        )

    return write


@pytest.fixture
def idle(verdigris, monkeypatch):
    def run(words):
        with monkeypatch.context() as patch:
            patch.setattr(workspaces.Workspace, "model", property(lambda _: pytest.fail("It was loaded.")))
            result = verdigris("cycle")
        assert result.status == 0 and "Nothing to do" in result.out and words in result.out, result

    return run


def test_a_cycle_waits_for_enough_pairs_that_none_trained_on(verdigris, from_logs, idle, syncs):
    from_logs(10)
    idle("cycle 1 has 10 of the 20 new pairs")
    from_logs(19)
    idle("cycle 1 has 19 of the 20")
    assert len(syncs) == 1
    from_logs(24)
    result = verdigris("cycle")
    assert result.status == 3 and "there are 24 new pairs" in result.err
    idle("cycle 1 ended as rejected")
    from_logs(27)
    idle("cycle 2 has 3 of the 20")
    assert verdigris("schedule", "pause").status == 0
    idle("paused")
    assert "train" in ran(verdigris("cycle", "--force"))
    verdigris("schedule", "resume")
    assert (
        "budget of cycles is spent (2 of 2)"
        in verdigris("cycle", "--new", "--set", "schedule.budget.cycles=2").out
    )
    assert len(Store(Path("work/state.db")).cycles()) == 2


@pytest.mark.parametrize("trains", [True, False])
def test_a_cycle_that_was_begun_by_hand_says_so_and_only_if_it_trains(verdigris, from_logs, trains):
    from_logs(10)
    verdigris("baseline" if trains else "train")
    result = verdigris("cycle")
    assert result.status == 3 and ("train" in ran(result)) == trains
    assert re.findall("Training, because (.*)", result.err) == ["it was begun by hand."] * trains


def test_live_utility_that_stays_low_starts_one_training(verdigris, from_logs, idle):
    from_logs(8)
    idle("8 of the 20")
    store = Store(Path("work/state.db"))
    blue, numbers = store.cycles()[0].blue.name, iter(range(10**6))
    yesterday = store.clock() - 86_400  # Calls past their retention would be deleted.

    def serve(utilities, model=blue, field="law"):
        same = {"changed": 0, "gateway": "", "served": "", "stage": 0, "model": model, "field": field}
        rows = [
            same | {"id": str(n := next(numbers)), "time": yesterday + n, "utility": u} for u in utilities
        ]
        with store.engine.begin() as connection:
            connection.execute(insert(interactions), rows)

    serve([0.7] * 100 + [None] * 100)
    serve([0.1] * 100, model="another")
    serve([0.1] * 100, field="art")
    idle("8 of the 20")
    serve([0.6] * 40)
    result = verdigris("cycle")
    assert "train" in ran(result) and "live utility in law" in result.err and "0.700 for 40" in result.err
    from_logs(9)
    idle("cycle 2 has 1 of the 20")


def test_a_phase_that_costs_more_than_a_day_allows_still_ends_and_pays_once(
    verdigris, from_logs, monkeypatch
):
    from_logs(24)
    first = verdigris("cycle", "--set", "schedule.budget.calls=30")
    assert (first.status, ran(first)) == (
        0,
        ["collect", "check", "pairs"],
    ) and "calls is spent (30 of 30)" in first.out
    tokens = facts(verdigris)["spent_today"]["tokens"]
    assert tokens > 30 * 10
    assert "tokens is spent" in verdigris("cycle", "--set", f"schedule.budget.tokens={tokens}").out

    # Time runs out during training, which stops after a save. Logs that grow meanwhile do not restart it.
    from verdigris.training.resume import ResumeFile

    save = ResumeFile.save

    def dear_save(resume, progress):
        meter.Budget(Store(Path("work/state.db")), workspaces.Settings().schedule).charge(hours=1)
        save(resume, progress)
        for _ in range(3000):
            time.sleep(0.01)

    with monkeypatch.context() as patch:
        patch.setattr(meter, "_BEAT_SECONDS", 0.02)
        patch.setattr(ResumeFile, "save", dear_save)
        second = verdigris("cycle", "--set", "schedule.budget.hours=1", "--set", "train.checkpoint_seconds=0")
    assert (second.status, ran(second)) == (0, ["baseline"]) and "hours is spent" in second.out
    from verdigris.core.settings.loading import load_settings

    suites = workspaces.Workspace(load_settings(None)).suites
    assert facts(verdigris)["spent_today"]["calls"] == len(
        suites.tasks("development") + suites.tasks("evaluation")
    )
    from_logs(30)
    third = verdigris("cycle")
    assert (third.status, ran(third)) == (3, ["train", "gate"]) and "Resuming at step 2" in third.err
    assert not Path("work/replies").exists()


def test_answers_that_were_paid_for_outlast_other_phases(verdigris, from_logs):
    for day in (1, 2, 3):  # The log grows, so each run checks it again before it goes on with the baseline.
        from_logs(24 + day)
        result = verdigris("cycle", "--set", f"schedule.budget.calls={25 * day}")
    assert "baseline" in ran(result)


def test_a_diagnosis_does_not_pass_the_budget_of_calls(verdigris, from_logs):
    from_logs(24)
    assert verdigris("cycle", "--set", "workspace=free").status == 3
    free = json.loads(verdigris("schedule", "status", "--json", "--set", "workspace=free").out)
    limit = free["spent_today"]["calls"] - 1
    result = verdigris("cycle", "--set", f"schedule.budget.calls={limit}")
    assert result.status == 3 and facts(verdigris)["spent_today"]["calls"] <= limit
    assert "could not be asked" in result.err


def problems_asked():
    lines = Path("work/cycles/1/answers.jsonl").read_text().splitlines()
    return [answer["problem"] for answer in map(json.loads, lines) if answer["asking"] == "neutral"]


def test_a_cycle_that_waits_collects_on_fresh_problems_until_it_is_due(verdigris, configure, syncs):
    suite = {"source": "boxes.jsonl", "claims": False, "collect": 8, "evaluation": 60}
    configure(suites=[suite])
    for runs in range(1, 9):
        result = verdigris("cycle", "--set", "schedule.budget.hours=9")
        assert len(set(problems_asked())) == 8 * runs
        if "train" in ran(result):
            break
    assert runs >= 3 and "new pairs" in result.err and "train" in ran(result)
    assert len(Store(Path("work/state.db")).cycles()) == 1


def test_after_an_inconclusive_cycle_the_suites_start_another(verdigris, configure, syncs):
    configure(gate={"min_problems": 1000}, schedule={"min_new_pairs": 5})
    assert verdigris("cycle").status == 4
    again = verdigris("cycle")
    assert again.status == 4 and "Starting cycle 2" in again.err


def test_collecting_ends_once_it_finds_nothing(verdigris, configure, write_lines, syncs, idle):
    known = write_lines("3.jsonl", ({"prompt": f"What is in box {n}?", "reference": "3"} for n in range(300)))
    configure(suites=[{"source": known, "claims": False, "collect": 2, "evaluation": 20}])
    for _ in range(10):
        assert verdigris("cycle").status == 0
    assert 16 <= len(problems_asked()) == len(set(problems_asked())) <= 18
    idle("nothing to learn")


@pytest.mark.parametrize(("ending", "status"), [("promote", 0), ("roll_back", 3), ("withdraw", 4)])
def test_wait_follows_a_live_rollout(
    verdigris, configure, idle, syncs, workspace, monkeypatch, ending, status
):
    from verdigris.pipeline.commands import cycle

    configure(rollout={"traffic": "live"})
    assert "GREEN is with the gateway" in verdigris("cycle").out
    idle("cycle 1 is rolling out")
    extra = [workspace.settings.rollout] if ending == "promote" else []

    def decide(_):
        with workspace.locked():  # Waiting holds no lock.
            Rollouts(workspace.store).change(
                1, lambda _, state: getattr(rollout, ending)(state, "so", *extra, 1), "gateway"
            )

    monkeypatch.setattr(cycle, "time", type("Time", (), {"sleep": decide}))
    assert verdigris("cycle", "--wait").status == status
