"""Live rollouts on real stores: calls go in as a gateway would write them, and the monitor decides."""

import itertools
import random

import pytest

from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.live import Draw, Feedback, GatewayRecord, Served
from verdigris.core.records import Interaction, ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.core.tables.live import interactions
from verdigris.core.traffic import Traffic, shadow_id
from verdigris.data.checks.checker import Checker
from verdigris.promotion import rollout
from verdigris.serving.calibration.label_queue import LabelQueue
from verdigris.serving.calibration.labels import Labels
from verdigris.serving.controls import ADMIN, Controls
from verdigris.serving.monitor import Monitor

BASE = ModelVersion(base_hash="base")
GREEN = ModelVersion(base_hash="base", adapter_hash="green")


class World:
    def __init__(self, place, **rollout_settings):
        self.now = 1000.0
        self.settings = Settings(rollout={"feedback_seconds": 0} | rollout_settings)
        self.store = Store(place, lambda: self.now)
        self.traffic, self.rollouts = Traffic(self.store), Rollouts(self.store)
        self.monitor = Monitor(self.store, self.settings, Checker(self.settings.checks), "one")
        self.random, self.ids = random.Random(0), map("call-{}".format, itertools.count())

    def begin(self, field="general", green=GREEN, shadow=False):
        store = self.store.of_field(field)
        state = rollout.start(self.settings.rollout, self.now, shadow=shadow)
        Rollouts(store).begin(store.begin_cycle("base", BASE).number, BASE, green, state)

    def controls(self, field="general"):
        return Controls(self.store.of_field(field), self.settings.rollout, "tester")

    def state(self, cycle=1):
        return self.rollouts.of_cycle(cycle).state

    def calls(self, count, blue, green, *, cycle=1, reference="7", green_fails=False):
        """Each side is right with its own chance."""
        live = self.rollouts.of_cycle(cycle)
        shadow = live.state.hold == "shadow"
        chance, calls = 0.5 if shadow else live.state.share, []
        for _ in range(count):
            self.now += 0.001
            side = "green" if self.random.random() < chance else "blue"
            right = self.random.random() < {"blue": blue, "green": green}[side]
            answer = {"response": f"The answer is {7 if right else 3}", "reference": reference}
            calls.append(
                Served(
                    interaction=Interaction(id=next(self.ids), prompt="Which?", field=live.field, **answer),
                    time=self.now,
                    draw=Draw(rollout=live.number, side=side, green_probability=chance, shadow=shadow),
                    failed=green_fails and side == "green",
                )
            )
        self.now += 0.001
        return calls

    def send(self, calls):
        self.traffic.record("one", calls)
        while self.monitor.tick():
            pass

    def run(self, rounds, blue, green, cycle=1, **more):
        for _ in range(rounds):
            if not self.state(cycle).is_over:
                self.send(self.calls(40, blue, green, cycle=cycle, **more))

    def actions(self):
        return [event.action for event in self.store.events()]


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    return tmp_path / "state.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def test_a_better_green_is_promoted_cools_down_retires_and_can_still_be_rolled_back(place):
    world = World(place, cooldown_requests=80, cooldown_hours=1)
    world.begin()
    world.run(12, 0.3, 0.95)
    assert (world.state().phase, world.store.serving().version) == ("promoted", GREEN)
    assert world.store.cycles()[0].outcome == "promoted"
    with pytest.raises(VerdigrisError, match="still rolling out"):
        world.begin()
    world.now += 3600
    world.run(2, 0.3, 0.95)
    assert world.rollouts.routes()["general"].model_dump() == {"blue": GREEN.model_dump(), "rollout": None}
    history = world.rollouts.history(1)
    assert [phase for phase, _ in itertools.groupby(state.phase for state in history)] == [
        *("canary", "shift", "promoted", "retired")
    ]
    world.controls().roll_back("A user complained.")
    assert (world.store.serving(), world.state().phase) == (None, "rolled_back")
    assert world.actions() == ["rollout", "shift", "promote", "retire", "rollback"]


def test_an_alarm_in_the_cooldown_puts_the_old_blue_back(place):
    world = World(place)
    world.begin()
    world.controls().promote("The launch is today.", force=True)
    assert world.store.serving().version == GREEN
    world.run(40, 0.9, 0.0)
    assert (world.store.serving(), world.store.cycles()[0].outcome) == (None, "rolled_back")


def test_outcomes_wait_for_an_earlier_request_that_is_still_in_flight(place):
    world = World(place)
    world.begin()
    slow, *quick = world.calls(20, 1, 1)
    report = {"id": "two", "address": "", "seen": world.now}
    world.traffic.report(GatewayRecord(stored_until=slow.time, **report))
    world.send(quick)
    assert world.state().requests == 0
    world.traffic.record("two", [slow])
    world.traffic.report(GatewayRecord(stored_until=world.now, **report))
    world.monitor.tick()
    assert world.state().requests == 0  # Stored, but its own gateway has yet to check it.
    world.now += 11  # That gateway has died.
    world.monitor.tick()
    assert world.state().requests == 20
    world.send([slow, *quick])
    assert world.state().requests == 20


def test_late_truth_decides_what_no_check_could(place):
    world = World(place, feedback_seconds=30, canary_share=0.4)
    world.begin()
    for _ in range(4):
        calls, before = world.calls(60, 0.2, 0.95, reference=None), world.state().requests
        world.send(calls)
        assert world.state().requests == before
        for number, call in enumerate(calls):
            truth = {"reference": "7"} if number % 2 else {"correct": call.interaction.response.endswith("7")}
            assert world.traffic.add_feedback(call.interaction.id, Feedback(**truth))
        world.now += 31
        world.monitor.tick()
    assert world.state().phase == "promoted"


def test_the_wait_for_truth_starts_when_the_answer_ends(tmp_path):
    world = World(tmp_path / "state.db", feedback_seconds=30)
    world.begin()
    (call,) = world.calls(1, 1, 1)
    world.now += 100
    world.send([call.model_copy(update={"latency": 100})])
    assert world.state().requests == 0
    world.now += 30
    world.monitor.tick()
    assert world.state().requests == 1


def test_ratings_alone_promote_nothing(tmp_path):
    world = World(tmp_path / "state.db", feedback_seconds=30, canary_share=0.4, deadline_requests=300)
    world.begin()
    calls = world.calls(300, 0.5, 0.5, reference=None)
    world.send(calls)
    for call in calls:
        world.traffic.add_feedback(call.interaction.id, Feedback(rating=call.draw.side == "green"))
    world.now += 31
    world.send(world.calls(1, 0.5, 0.5, reference=None))
    assert world.state().share == 0.4 and LabelQueue(world.store).counts()["canary"] > 30
    world.now += 72 * 3600
    world.send(world.calls(1, 0.5, 0.5, reference=None))
    assert world.store.cycles()[0].outcome == "inconclusive" and "not given" in world.state().reason
    assert LabelQueue(world.store).counts() == {}


def test_an_outage_does_not_wait_for_feedback(place):
    world = World(place, feedback_seconds=86_400)
    world.begin()
    world.run(10, 0.9, 0.9, green_fails=True)
    assert world.state().phase == "rolled_back" and "calls fail" in world.state().reason
    assert world.store.deployments() == []


def test_a_pause_holds_the_share_and_the_promotion_but_not_the_alarms(place):
    world = World(place, canary_share=0.3)
    world.begin()
    with pytest.raises(InputError, match="not proven"):
        world.controls().promote()
    with pytest.raises(InputError, match="needs a reason"):
        world.controls().promote(" ", force=True)
    world.controls().pause("Lunch.")
    world.run(6, 0.2, 0.95)
    assert (world.state().phase, world.state().share) == ("canary", 0.3)
    world.run(10, 0.9, 0.9, green_fails=True)
    assert world.state().phase == "rolled_back"
    assert [(event.action, event.actor) for event in world.store.events()][1:] == [
        *(("pause", "tester"), ("rollback", "gateway"))
    ]


def test_shadow_evidence_never_promotes_and_does_not_carry_into_the_canary(place):
    world = World(place)
    world.begin(shadow=True)
    world.run(5, 0.2, 0.95)
    assert world.state().proof > 20 and (world.state().phase, world.state().share) == ("canary", 0)
    late = world.calls(40, 0.2, 0.95)
    world.controls().resume()
    world.send(late)
    assert (world.state().requests, world.state().share) == (0, 0.05)


def test_two_fields_roll_out_without_touching_each_other(place):
    world, other = World(place), ModelVersion(base_hash="base", adapter_hash="other")
    world.begin("mathematics")
    world.begin("law", other)
    for _ in range(25):
        world.run(1, 0.3, 0.95, cycle=1)
        world.run(1, 0.9, 0.1, cycle=2)
    routes = world.rollouts.routes()
    assert {field: route.blue for field, route in routes.items()} == {"general": None, "mathematics": GREEN}
    with pytest.raises(InputError, match="field of one: mathematics"):
        world.controls().pause()


def test_a_rollout_ends_when_its_blue_is_replaced(place):
    world = World(place)
    world.begin("law")
    world.store.promote(9, BASE, ModelVersion(base_hash="base", adapter_hash="newer"), "")
    world.monitor.tick()
    assert world.state().withdrawn and world.store.serving().version.adapter_hash == "newer"


def test_feedback_adds_up_and_is_not_lost_to_a_check_in_progress(place):
    world = World(place)
    world.begin()
    (call,) = world.calls(1, 0, 0, reference=None)
    id = call.interaction.id
    copy = call.model_copy(
        update={"interaction": call.interaction.model_copy(update={"id": shadow_id(id)}), "copy_of": id}
    )
    world.send([call, copy])
    stale = world.traffic.get(id)
    world.now += 1
    assert not world.traffic.add_feedback("absent", Feedback(rating=1))
    world.traffic.add_feedback(id, Feedback(rating=0, signals={"a": 1}, correction="Seven\0"))
    world.traffic.add_feedback(id, Feedback(reference="7", correct=False, signals={"b": 2}))
    world.traffic.set_verdicts([(stale, stale.verdict, None)])
    world.monitor.tick()
    found = world.traffic.get(id)
    assert found.feedback == Feedback(
        rating=0, correction="Seven\0", reference="7", correct=False, signals={"a": 1, "b": 2}
    )
    assert found.verdict.status == "contradiction"
    assert world.traffic.get(shadow_id(id)).feedback == Feedback(reference="7")


def test_a_check_that_raises_costs_one_verdict(tmp_path):
    (tmp_path / "own.py").write_text("def check(interaction):\n    1 / (interaction.id != 'call-1')\n")
    world = World(tmp_path / "state.db")
    checks = world.settings.checks.model_copy(update={"custom": (f"{tmp_path / 'own.py'}:check",)})
    world.monitor = Monitor(world.store, world.settings, Checker(checks), "one")
    world.begin()
    world.send(world.calls(3, 1, 1))
    assert [call.verdict.status for call in world.traffic.read()] == ["passed", "unknown", "passed"]


def test_a_repeated_admin_call_does_not_undo_a_second_promotion(tmp_path):
    world = World(tmp_path / "state.db")
    world.store.promote(1, BASE, GREEN, "")
    world.store.promote(2, GREEN, ModelVersion(base_hash="base", adapter_hash="newer"), "")
    admin = Controls(world.store, world.settings.rollout, ADMIN)
    admin.roll_back()
    with pytest.raises(InputError, match="repeat this in 60 seconds"):
        admin.roll_back()
    assert world.rollouts.routes()["general"].blue == GREEN
    world.now += 60
    admin.roll_back()
    assert world.rollouts.routes()["general"].blue is None


def test_a_call_that_is_deleted_while_it_is_checked_leaves_no_label(tmp_path, monkeypatch):
    world = World(tmp_path / "state.db")
    world.begin()
    world.traffic.record("one", world.calls(2, 1, 1))
    world.traffic.add_all((id, Feedback(correct=True)) for id in ("call-0", "call-1"))
    save = Labels.save

    def delete_then_save(*arguments, **named):
        with world.store.engine.begin() as connection:
            connection.execute(interactions.delete().where(interactions.c.id == "call-0"))
        save(*arguments, **named)

    monkeypatch.setattr(Labels, "save", delete_then_save)
    world.monitor.tick()
    assert Labels(world.store).known(["call-0", "call-1"]) == {"call-1": True}
