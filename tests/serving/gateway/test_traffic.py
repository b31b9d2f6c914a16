"""The split between BLUE and GREEN, and what is recorded when a side fails."""

import time
from random import Random

import openai
import pytest
from scipy.stats import binomtest

from verdigris.core.errors import InputError
from verdigris.core.live import Draw, LiveRollout
from verdigris.core.records import ModelVersion
from verdigris.core.settings.promotion import RolloutSettings
from verdigris.core.traffic import shadow_id
from verdigris.promotion import rollout
from verdigris.serving import dispatcher
from verdigris.serving.controls import Controls
from verdigris.serving.split import draw_in_shadow, draw_side

both_ways = pytest.mark.parametrize("stream", [False, True])


def live(share, salt="salt"):
    state = rollout.start(RolloutSettings(), 0).model_copy(update={"share": share})
    version = ModelVersion(base_hash="base")
    return LiveRollout(
        number=1, field="general", cycle=1, blue=version, green=version, salt=salt, state=state
    )


def test_draws_follow_the_share_and_users_keep_theirs():
    random, users = Random(0), [f"user {number}" for number in range(4000)]

    def greens(rollout):
        return {user for user in users if draw_side(rollout, user, random).side == "green"}

    tenth, half = live(0.1), live(0.5)
    assert greens(tenth) == greens(tenth) < greens(half)
    for count, chance in [
        (len(greens(tenth)), 0.1),
        (len(greens(half) & greens(live(0.5, "another"))), 0.25),
        (sum(draw_side(tenth, None, random).side == "green" for _ in users), 0.1),
        (sum(draw_in_shadow(tenth, random).side == "green" for _ in users), 0.5),
    ]:
        assert binomtest(count, len(users), chance).pvalue > 0.001


def test_each_record_names_its_version_its_chance_and_its_cluster(site):
    green = site.roll_out(share=0.4)
    caller = site.serve()
    names = {"green": green.name, "blue": site.base.name}
    asked = [({"user": f"u{i}", "metadata": {"session": "s"}}, f"u{i}") for i in range(30)]
    asked += [({"safety_identifier": "u0"}, "u0"), ({"metadata": {"session": "s"}}, "s"), ({}, None)]
    sides = {}
    for given, cluster in asked:
        reply = caller.ask(**given)
        served = site.traffic.get(reply.id).served
        side = sides.setdefault(cluster, "green" if reply.text == f"I am {green.name}" else "blue")
        assert served.draw == Draw(rollout=1, side=side, green_probability=0.4, cluster=cluster)
        assert served.interaction.model == reply.model == names[side]
        assert served.interaction.probability == {"green": 0.4, "blue": 0.6}[side]
    assert set(sides.values()) == {"blue", "green"}


def test_a_field_takes_its_own_route_or_else_the_general_one(site):
    general = site.promoted("general")
    lawyer = site.roll_out(share=1.0, field="law")
    caller = site.serve()
    assert caller.ask(metadata={"field": "law"}).text == f"I am {lawyer.name}"
    assert caller.ask(metadata={"field": "art"}).text == f"I am {general.name}"


@both_ways
def test_blue_answers_when_green_fails_before_its_first_byte(site, vllm, stream):
    green = site.roll_out(share=1.0)
    caller = site.serve(first_byte_seconds=0.3)
    for vllm.faults[green.name] in (500, 400, b"nonsense", "hang", *["role_only"] * stream):
        reply = caller.ask(stream)
        served = site.traffic.get(reply.id).served
        assert (reply.text, reply.model) == ("I am base", site.base.name)
        assert (served.draw.side, served.failed, served.latency) == ("green", True, None)
        assert (served.interaction.model, served.interaction.response) == (site.base.name, "I am base")
    assert vllm.abandoned == [green.name]


def test_a_late_blue_is_waited_for_and_fails_as_green_would(site):
    site.roll_out(share=0.0)
    caller = site.serve(first_byte_seconds=1e-6)
    assert caller.ask().text == caller.ask(stream=True).text == "I am base"
    assert [(each.failed, each.interaction.finish_reason) for each in site.stored()] == [(True, "stop")] * 2


def test_a_whole_reply_is_not_late_while_blues_take_as_long(site, vllm):
    lawyer = site.roll_out(share=1.0, field="law")
    caller = site.serve(first_byte_seconds=1e-6)
    vllm.faults["base"] = 1.0
    caller.ask()
    assert caller.ask(metadata={"field": "law"}).model == lawyer.name and not site.stored()[1].failed


@pytest.mark.parametrize("side", ["blue", "green"])
def test_half_an_answer_is_a_failure_on_either_side(site, vllm, until, side):
    green = site.roll_out(share=float(side == "green"))
    caller, name = site.serve(answer_seconds=1), green.name if side == "green" else "base"
    for vllm.faults[name], said in [("cut", "ended before"), ("error_event", "died"), ("stall", "too long")]:
        with pytest.raises(openai.APIError, match=said):
            caller.ask(stream=True)
    with caller.create(stream=True) as chunks:
        next(chunks)
    until(lambda: len(site.stored()) == 4 and vllm.abandoned.count(name) >= 2)
    assert {
        (each.draw.side, each.failed, each.interaction.finish_reason, each.interaction.response)
        for each in site.stored()
    } == {(side, True, "error", "I")}


def test_hanging_up_after_the_last_word_is_no_failure(site, vllm, until):
    caller = site.serve()
    vllm.faults["base"] = "linger"
    with caller.create(stream=True) as chunks:
        id = next(chunk.id for chunk in chunks if chunk.choices[0].finish_reason)
    assert caller.feedback(id, rating="up").status_code == 200
    assert [(each.failed, each.interaction.response) for each in site.stored()] == [(False, "I am base")]


@both_ways
def test_in_shadow_users_see_blue_and_one_record_of_two_is_drawn(site, until, stream):
    green = site.roll_out(shadow=True)
    caller = site.serve()
    replies = [caller.ask(stream, user="same") for _ in range(25)]
    until(lambda: len(site.stored()) == 50)
    sides = set()
    for reply in replies:
        seen, copy = (site.traffic.get(id).served for id in (reply.id, shadow_id(reply.id)))
        assert (reply.text, copy.interaction.response) == ("I am base", f"I am {green.name}")
        assert (copy.copy_of, copy.time, copy.user) == (reply.id, seen.time, "same")
        side = "green" if copy.draw else "blue"
        draw = Draw(rollout=1, side=side, green_probability=0.5, shadow=True)
        assert (seen.draw, copy.draw) == ((None, draw) if copy.draw else (draw, None))
        sides.add(side)
    assert sides == {"blue", "green"}
    assert caller.feedback(shadow_id(replies[0].id), correct=True).status_code == 404


def test_slow_copies_are_bounded_and_get_the_truth_that_came_meanwhile(site, vllm, until):
    green = site.roll_out(shadow=True)
    caller = site.serve(copies_in_flight=2)
    vllm.faults[green.name] = "hang"
    ids = [caller.ask().id for _ in range(6)]
    assert caller.feedback(ids[0], reference="7", correct=False).status_code == 200
    assert [each.draw for each in site.stored()[2:]] == [None] * 4
    until(lambda: site.traffic.stored_until() == site.stored()[0].time)
    vllm.release.set()
    until(lambda: site.traffic.stored_until() > site.stored()[5].time)
    assert {each.copy_of for each in site.stored()[6:]} == set(ids[:2])
    assert site.traffic.get(shadow_id(ids[0])).feedback.model_dump(exclude_none=True) == {"reference": "7"}


def test_in_shadow_a_client_that_leaves_fails_both_sides(site, vllm, until):
    green = site.roll_out(shadow=True)
    caller = site.serve()
    vllm.faults, vllm.requests = {"base": "hang", green.name: "hang"}, []
    with caller.begin():
        until(lambda: len(vllm.requests) == 2)
    until(lambda: [each.failed for each in site.stored()] == [True, True] and len(vllm.abandoned) == 2)


def test_admin_calls_move_traffic_before_they_return_and_are_audited(site, vllm, until, monkeypatch):
    green = site.roll_out(share=0.05)
    caller = site.serve()
    monkeypatch.setattr(dispatcher, "draw_side", lambda live, *_: draw_side(live, None, Random(0)))  # 0.84
    assert caller.admin("resume").status_code == caller.admin("pause", reason="Lunch.").status_code == 200
    assert caller.admin("status").json()["rollouts"][0]["hold"] == "paused"
    assert "not proven" in caller.admin("promote").json()["error"]["message"]
    assert caller.admin("promote", force=True).status_code == 409
    assert (
        caller.admin("pause", field="lore").status_code
        == caller.admin("pause", force=True).status_code
        == 400
    )
    assert caller.ask().model == site.base.name
    assert caller.admin("promote", force=True, reason="Urgent.").status_code == 200
    assert caller.ask().model == green.name
    assert "Rolled back" in caller.admin("rollback").json()["message"]
    assert site.traffic.get(caller.ask().id).served.draw is None
    done = [event.action for event in site.store.events() if event.actor == "admin"]
    assert done == ["resume", "pause", "status", "promote", "rollback"]
    until(lambda: not vllm.adapters)


def test_a_rollback_that_the_gateway_was_first_to_does_not_take_blue_too(site):
    blue = site.promoted("blue")
    site.roll_out()
    settings = site.workspace.settings.rollout
    Controls(site.store, settings, "gateway").roll_back("An alarm.")
    operator = Controls(site.store, settings, "operator")
    with pytest.raises(InputError, match="gateway has just rolled back"):
        operator.roll_back()
    assert site.store.serving().version == blue
    site.store.clock = lambda: time.time() + 61
    assert "BLUE is now the base model" in operator.roll_back()
