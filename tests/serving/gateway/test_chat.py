"""What a client sees through the official library, and what is stored of it."""

import openai
import pytest

from verdigris.core.live import Feedback
from verdigris.data.readers.problems import problem_of
from verdigris.serving.transcript import Transcript

TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
both_ways = pytest.mark.parametrize("stream", [False, True])


@both_ways
def test_a_reply_is_stored_under_its_id_with_what_the_request_said(site, vllm, stream):
    metadata = {"field": "Software Engineering", "session": "s", "reference": "7", "tests": '["assert f()"]'}
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Who\0 are you?"}]},
    ]
    asked = {"messages": messages, "response_format": schema, "logprobs": True}
    reply = site.serve().ask(stream, metadata=metadata, user="ann", **asked)

    assert (reply.text, reply.model) == ("I am base", "base")
    forwarded = [messages[0] | {"role": "system"}, messages[1]]
    assert vllm.requests == [asked | {"messages": forwarded, "model": "org/base", "stream": stream}]
    served = site.traffic.get(reply.id).served
    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who\0 are you?"}]
    assert served.interaction.model_dump(exclude={"timestamp"}, exclude_defaults=True) == {
        "id": reply.id,
        "prompt": prompt,
        "problem": problem_of(prompt),
        "response": "I am base",
        "model": "base",
        "field": "software_engineering",
        "session": "s",
        "reference": "7",
        "tests": ("assert f()",),
        "json_schema": {"type": "object"},
    }
    assert (served.user, served.mean_logprob, served.draw, served.failed) == ("ann", -0.25, None, False)


def test_tools_choices_and_usage_pass_through(site):
    caller = site.serve()
    reply = caller.create(tools=TOOLS, n=2, logprobs=True)
    assert [choice.message.tool_calls[0].function.name for choice in reply.choices] == ["add", "add"]
    assert reply.choices[1].logprobs.content[0].logprob == -0.25
    chunks = list(caller.create(tools=TOOLS, stream=True, stream_options={"include_usage": True}))
    assert (chunks[0].choices[0].delta.role, chunks[-1].usage.total_tokens) == ("assistant", 4)
    call = {"id": "call_1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    stored = [served.interaction for served in site.stored()]
    assert [(each.tools, each.tool_calls, each.finish_reason) for each in stored] == [
        (TOOLS, [call], "stop")
    ] * 2


def test_pictures_reach_the_model_and_are_stored_as_placeholders(site, vllm):
    caller = site.serve(logs={"field": "art"})
    for picture in ("AAAA", "BBBB"):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}
        caller.ask(messages=[{"role": "user", "content": [{"type": "text", "text": "What?"}, image]}])
        assert vllm.requests[-1]["messages"][0]["content"][1] == image
    first, second = (served.interaction for served in site.stored())
    assert first.prompt[0]["content"].startswith("What?\n[image_url ") and "AAAA" not in str(first)
    assert first.problem != second.problem and first.field == "art"


def test_a_client_can_reach_no_other_model(site, vllm):
    vllm.adapters["secret"] = "/elsewhere"
    site.store.begin_cycle("base", site.base)
    caller = site.serve(extra_parameters=["typical_p"])
    assert [model.id for model in caller.client.models.list()] == ["verdigris"]
    assert caller.client.models.retrieve("verdigris").id == "verdigris"
    with pytest.raises(openai.NotFoundError) as raised:
        caller.client.models.retrieve("secret")
    assert (raised.value.param, raised.value.code) == ("model", "model_not_found")
    assert caller.ask(model="secret", extra_body={"typical_p": 0.9}).text == "I am base"
    assert vllm.requests[-1]["typical_p"] == 0.9
    with pytest.raises(openai.BadRequestError, match='unknown parameter "lora"'):
        caller.ask(extra_body={"lora": [{"id": 0, "scale": 1}]})
    for stream in (False, True):
        assert caller.post(stream=stream).headers["x-verdigris-version"] == site.base.name


@both_ways
def test_the_upstreams_errors_keep_their_meaning(site, vllm, stream):
    caller = site.serve()
    faults = [(400, 400), (429, 429), (401, 502), (404, 502), (500, 502), (b"<html>", 502), (b"{}", 502)]
    faults += [(b'{"choices": [{"message": 3}]}', 502), (b'data: {"choices": [3]}\n\n', 502)]
    for vllm.faults["base"], status in faults:
        with pytest.raises(openai.APIStatusError) as raised:
            caller.ask(stream)
        assert raised.value.status_code == status and str(vllm.port) not in raised.value.body["message"]
    assert "last 7 calls failed" in caller.health()["problems"][0]
    caller.stop()
    assert [(each.failed, each.interaction.finish_reason) for each in site.stored()] == [(True, "error")] * 9


def test_feedback_takes_friendly_spellings_and_nothing_else(site):
    caller = site.serve()
    id = caller.ask().id
    assert caller.feedback(id, rating="Down", reference=42.0, tests="assert f()").status_code == 200
    assert caller.feedback(id, rating=True, correct=False, signals={"seconds": 3}).json()["stored"]
    expected = Feedback(
        rating=1, reference="42", tests=("assert f()",), correct=False, signals={"seconds": 3}
    )
    for given, said in [
        ({}, "is empty"),
        ({"ratting": 1}, 'Did you mean "rating"'),
        ({"rating": 5}, "less than or equal to 1"),
        ({"rating": "meh"}, '"up", "down"'),
        ({"correct": "no"}, "boolean"),
        ({"reference": " "}, "reference"),
        ({"correction": "x" * 100_001}, "at most 100000"),
        ({"signals": {str(name): 1 for name in range(33)}}, "at most 32"),
    ]:
        refused = caller.feedback(id, **given)
        assert refused.status_code == 400 and said in refused.json()["error"]["message"]
    assert caller.feedback("chatcmpl-unknown", rating=1).status_code == 404
    assert caller.feedback("a\0b", rating=1).status_code == 400
    assert site.traffic.get(id).feedback == expected


def test_metrics_count_calls_under_labels_that_no_client_chooses(site):
    from prometheus_client.parser import text_string_to_metric_families

    site.roll_out(share=0.25)
    caller = site.serve()
    greens = sum(caller.ask(user=f"user-{number}").model != site.base.name for number in range(20))
    caller.http.get("/user-path")
    text = caller.http.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["verdigris_calls_total", "general", "answered", "blue"] == 20 - greens
    assert values["verdigris_green_share", "general"] == 0.25
    assert values["verdigris_errors_total", "404"] == 1 and "user-" not in text


def test_pieces_of_tool_calls_join_by_their_index_wherever_they_stand():
    pieces = [(1, "g", "[1"), (0, "f", "{"), (0, None, "}"), (1, None, "]")]
    calls = [{"index": index, "function": {"name": name, "arguments": text}} for index, name, text in pieces]
    transcript = Transcript()
    transcript.add_chunk({"choices": [{"delta": {"tool_calls": calls}}]})
    stored = [call["function"] for call in transcript.answer_fields(whole=True)["tool_calls"]]
    assert stored == [{"name": "f", "arguments": "{}"}, {"name": "g", "arguments": "[1]"}]


@pytest.mark.parametrize(
    "said",
    [
        {"function_call": {"name": "run", "arguments": "ls"}},
        {"tool_calls": [{"id": None, "type": "custom", "custom": {"name": "run", "input": "ls"}}]},
    ],
)
def test_openais_other_forms_of_call_are_stored_as_calls(said):
    transcript = Transcript()
    transcript.add_completion({"choices": [{"message": {"content": None} | said}]})
    (call,) = transcript.answer_fields(whole=True)["tool_calls"]
    assert call["function"] == {"name": "run", "arguments": "ls"}
