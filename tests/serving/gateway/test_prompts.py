"""Versions that have a prompt, and identities, through a gateway."""

import pytest

from verdigris.core.prompts import with_prompt
from verdigris.serving import agent_layer
from verdigris.serving.agent.learning.minds import Holder, Minds

OWN = [{"role": "system", "content": "You are ours."}, {"role": "user", "content": "Hello"}]


@pytest.mark.parametrize("with_adapter", [False, True])
def test_each_side_of_a_rollout_has_its_own_prompt_on_the_same_weights(site, vllm, until, with_adapter):
    blue = site.promoted() if with_adapter else site.base
    green = site.roll_out(with_prompt(blue, "Count twice."))
    caller, seen = site.serve(), set()
    for number in range(30):
        reply = caller.ask(stream=bool(number % 2), messages=OWN)
        seen.add((reply.model, reply.text, vllm.requests[-1]["messages"][0]["content"]))
    voice = f"I am {blue.name if with_adapter else 'base'}"
    assert seen == {(blue.name, voice, "You are ours."), (green.name, voice, "You are ours.\nCount twice.")}
    assert len(vllm.loads) == with_adapter and all(each.interaction.prompt == OWN for each in site.stored())
    assert caller.admin("rollback").is_success
    until(lambda: green not in caller.gateway._fleet._adapters)
    assert caller.ask().text == voice and "Count twice." not in str(vllm.requests[-1])


def test_a_prompt_does_not_hide_an_adapter_that_the_server_ignores(site, vllm):
    vllm.applies_adapters = False
    site.roll_out(with_prompt(site.adapter(), "Count twice."), share=0.95)
    caller = site.serve()
    assert {caller.ask().model for _ in range(5)} == {site.base.name}
    assert "answers as the base" in str(caller.health())


def test_an_identity_learns_from_feedback_and_keeps_it_over_a_restart(site, vllm, until, monkeypatch):
    monkeypatch.setattr(agent_layer, "_REVIEW_SECONDS", 0)
    sections = {"agent": {"traits": {"enabled": True}, "learning": {"enabled": True, "every": 2}}}
    alice = Holder("clerk", "alice")
    caller = site.serve(sections=sections)
    for stream in (False, True):
        assert caller.feedback(caller.ask(stream, metadata=alice._asdict()).id, correct=False).is_success
    until(lambda: [each.skill for each in Minds(site.store).of(alice).traits.values()] == [0.55])
    until(lambda: Minds(site.store).of(alice).reviewed)
    assert "general instruction" in str(vllm.requests[-1]) and "Hello" not in str(vllm.requests[-1])
    caller.stop()
    caller = site.serve(sections=sections)
    for identity in ("alice", "bob"):
        caller.ask(metadata={"persona": "clerk", "identity": identity})
        assert ("often been wrong" in str(vllm.requests[-1])) == (identity == "alice")


def test_an_escalated_request_keeps_the_core_and_the_versions_prompt(site, vllm):
    vllm.adapters["senior"] = "anywhere"
    cycle = site.store.begin_cycle("base", site.base).number
    site.store.promote(cycle, site.base, with_prompt(site.base, "You are Boxer."), "Better.")
    reflection = {"enabled": True, "action": "escalate", "escalate_to": "senior"}
    schema = {"type": "json_schema", "json_schema": {"name": "any", "schema": {"type": "object"}}}
    agent = {"reflection": reflection, "prompt": {"core": "Be kind."}}
    reply = site.serve(sections={"agent": agent}).ask(messages=OWN, response_format=schema)
    assert reply.text == "I am senior"
    assert vllm.requests[-1]["messages"][0]["content"] == "You are ours.\nBe kind.\nYou are Boxer."


def test_the_core_holds_from_the_first_request_and_is_never_said_twice(site, vllm):
    site.roll_out(with_prompt(site.base, "Count twice. Be kind."))
    caller, seen = site.serve(sections={"agent": {"prompt": {"core": "Be kind."}}}), set()
    for number in range(30):
        caller.ask(stream=bool(number % 2), messages=OWN)
        seen.add(vllm.requests[-1]["messages"][0]["content"])
    assert seen == {"You are ours.\nBe kind.", "You are ours.\nCount twice. Be kind."}
