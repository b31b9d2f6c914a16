"""What the official client expects of a server: its types, its errors and its retries."""

import openai
import pytest
from openai.types import ErrorObject, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from verdigris.core.settings.root import Settings
from verdigris.serving.chat_model import ChatError
from verdigris.serving.chat_request import read_request

HELLO = [{"role": "user", "content": "Hello"}]


def refusal(caller, **given):
    with pytest.raises(openai.APIStatusError) as raised:
        caller.ask(**given)
    ErrorObject.model_validate(raised.value.body, strict=True)
    return raised.value


def test_replies_have_openais_types_and_name_their_request(site):
    caller = site.serve()
    whole, streamed = caller.post(), caller.post(stream=True, stream_options={"include_usage": True})
    assert ChatCompletion.model_validate(whole.json(), strict=True).id == whole.headers["x-request-id"]
    *events, end, _ = streamed.text.replace("data: ", "").split("\n\n")
    chunks = [ChatCompletionChunk.model_validate_json(event, strict=True) for event in events]
    assert ({chunk.id for chunk in chunks}, end) == ({streamed.headers["x-request-id"]}, "[DONE]")
    Model.model_validate(caller.http.get("/v1/models").json()["data"][0], strict=True)


def test_errors_name_their_parameter_and_their_stored_call(site, vllm):
    caller = site.serve()
    assert [refusal(caller, **given).param for given in ({"n": 0}, {"messages": []})] == ["n", "messages"]
    too_long = refusal(caller, messages=[{"role": "user", "content": "too long"}])
    assert (too_long.status_code, too_long.param, too_long.code) == (400, "input_tokens", None)
    vllm.faults["base"] = 429
    assert refusal(caller).response.headers["retry-after"] == "7"
    caller.stop()
    assert site.traffic.get(too_long.request_id).served.failed


def test_the_client_retries_a_servers_failure_and_not_its_own_mistake(site, vllm):
    caller = site.serve()
    caller.client = caller.client.with_options(max_retries=1)
    for vllm.faults["base"], status, calls in [(500, 502, 2), ("refused_in_stream", 400, 1)]:
        vllm.requests.clear()
        assert (refusal(caller, stream=True).status_code, len(vllm.requests)) == (status, calls)


def test_only_openais_own_services_are_unknown_parameters():
    def is_unknown(name):
        try:
            read_request({"messages": HELLO} | {name: "x"}, 0, Settings())
        except ChatError as error:
            return (error.param, error.code) == (name, "unknown_parameter")
        return False

    unknown = set(filter(is_unknown, CompletionCreateParamsBase.__annotations__))
    assert unknown == {"moderation", "web_search_options"}


def test_an_answer_that_vllm_stopped_for_repeating_is_stored_as_cut_short(site, vllm):
    vllm.faults["base"] = "repeats"
    assert site.traffic.get(site.serve().ask().id).served.interaction.finish_reason == "length"


@pytest.mark.parametrize("shadow", [False, True])
def test_store_false_is_answered_by_blue_and_leaves_no_record(site, vllm, shadow):
    site.roll_out(share=1.0, shadow=shadow)
    caller = site.serve()
    vllm.requests.clear()
    assert {caller.ask(stream, store=False).text for stream in (False, True)} == {"I am base"}
    assert "verdigris_opted_out_total 2.0" in caller.http.get("/metrics").text
    caller.stop()
    assert len(vllm.requests) == 2 and not site.stored()


def test_the_operator_hears_once_of_store_false_and_can_overrule_it(site, capsys):
    caller = site.serve()
    assert not any(site.traffic.get(caller.ask(store=False).id) for _ in range(2))
    assert capsys.readouterr().err.count("serve.store_opt_out") == 1
    assert site.traffic.get(site.serve(store_opt_out=False).ask(store=False).id)
