"""The agent layer through a gateway, with the official client."""

import pytest

from verdigris.core.errors import InputError

QUESTION = [{"role": "user", "content": "How many boxes are in the cellar?"}]


def test_a_correction_reaches_its_own_user_alone_and_survives_a_restart(site, vllm, until, tiny_embedder):
    sections = {"agent": {"corrections": {"enabled": True}}, "checks": {"embedding_model": tiny_embedder}}

    def is_told(caller, user, stream=False):
        caller.ask(stream, messages=QUESTION, user=user)
        return "4711" in str(vllm.requests[-1])

    caller = site.serve(sections=sections)
    assert caller.feedback(caller.ask(messages=QUESTION, user="ann").id, reference=4711).is_success
    until(lambda: is_told(caller, "ann"))
    caller.stop()
    caller = site.serve(sections=sections)
    assert is_told(caller, "ann", stream=True)
    assert not is_told(caller, "bob") and not is_told(caller, None)
    assert {str(each.interaction.prompt) for each in site.stored()} == {str(QUESTION)}
    assert not any("verdigris_agent" in each or "user" in each for each in vllm.requests)


@pytest.mark.parametrize("stream", [False, True])
def test_what_a_strategy_learnt_is_stored_and_not_sent(site, vllm, stream):
    caller = site.serve(sections={"agent": {"reasoning": {"strategy": "self_consistency", "samples": 3}}})
    reply = caller.post(stream=stream)
    assert "I am base" in reply.text and "verdigris_agent" not in reply.text
    assert len(vllm.requests) == 3
    (call,) = site.traffic.read()
    assert call.served.interaction.response == "I am base" and set(call.feedback.signals.values()) == {1}


def test_reflection_escalates_to_another_model_of_the_upstream(site, vllm):
    reflection = {"enabled": True, "action": "escalate", "escalate_to": "senior"}
    vllm.adapters["senior"] = "anywhere"
    caller = site.serve(sections={"agent": {"reflection": reflection}})
    schema = {"type": "json_schema", "json_schema": {"name": "any", "schema": {"type": "object"}}}
    assert caller.ask(response_format=schema).text == "I am senior"
    with pytest.raises(InputError, match="escalate_to"):
        site.serve(sections={"agent": {"reflection": reflection | {"escalate_to": None}}})


def test_a_question_is_known_again_in_the_form_that_clients_send(site, vllm, until, tiny_embedder):
    sections = {"agent": {"corrections": {"enabled": True}}, "checks": {"embedding_model": tiny_embedder}}
    caller = site.serve(sections=sections)

    def about(picture):
        image = {"type": "image_url", "image_url": {"url": f"data:,{picture}"}}
        return [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": "Hello.", "refusal": None},
            {"role": "user", "content": [{"type": "text", "text": QUESTION[0]["content"]}, image]},
        ]

    def is_told(picture):
        caller.ask(messages=about(picture), user="ann")
        return "4711" in str(vllm.requests[-1])

    assert caller.feedback(caller.ask(messages=about("one"), user="ann").id, reference=4711).is_success
    until(lambda: is_told("one"), 15)
    assert "data:,one" in str(vllm.requests[-1]) and not is_told("another")
