"""Responses are built with the `openai` package's own types, and saved as `model_dump` gives them."""

import json
from typing import get_args

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionStoreMessage
from openai.types.responses import Response
from openai.types.responses.response import IncompleteDetails

from verdigris.core.errors import InputError
from verdigris.core.settings.pairs import LogSettings
from verdigris.data.readers.logs import read_interactions
from verdigris.data.readers.set_aside import SetAside

USER = {"role": "user", "content": "What is 7 + 8?"}
SYSTEM = {"role": "system", "content": "Be brief."}
SCHEMA = {"type": "integer"}
FORMAT = {"type": "json_schema", "name": "sum", "schema": SCHEMA}
ADD = {"name": "add", "arguments": "{}"}
REASONS = get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0])


@pytest.fixture
def read(tmp_path):
    def read(record):
        (tmp_path / "log.jsonl").write_text(json.dumps(record))
        [item] = read_interactions([tmp_path], LogSettings(), SetAside())
        return item

    return read


def completion(metadata=None, **message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | message}
    return ChatCompletion(
        id="c", choices=[choice], created=1, model="m", object="chat.completion", metadata=metadata
    ).model_dump()


def response(*output, **details):
    usual = {"id": "r", "created_at": 1, "model": "m", "object": "response", "status": "completed"}
    tools = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return Response.model_validate(usual | tools | {"output": output} | details).model_dump(by_alias=True)


def said(*texts, parts=(), **details):
    content = [*({"type": "output_text", "text": text, "annotations": []} for text in texts), *parts]
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | details


def stored(*parts):
    """The package allows only the assistant's role here, though the API lists the user's turns too."""
    message = ChatCompletionStoreMessage(id="c-0", role="assistant", content_parts=list(parts)).model_dump()
    return {"object": "list", "data": [message | {"role": "user"}], "has_more": False}


def test_a_stored_completion_with_its_listed_messages(read):
    messages = stored({"type": "text", "text": USER["content"]})
    reply = completion({"reference": "15"}, content="16")
    for record in (reply | {"messages": messages}, {"request": {"messages": messages}, "response": reply}):
        item = read(record)
        assert (item.prompt, item.response, item.reference) == ([USER], "16", "15")


def test_a_stored_response_tells_the_rest_of_its_request(read):
    reply = response(
        said("15"),
        instructions="Be brief.",
        metadata={"field": "mathematics"},
        text={"format": FORMAT},
        tools=[{"type": "function", "name": "add"}],
    )
    for record in (reply | {"input": [USER]}, {"input": {"data": [USER]}, "response": reply}):
        item = read(record)
        assert (item.prompt, item.field, item.json_schema) == ([SYSTEM, USER], "mathematics", SCHEMA)
        assert item.tools[0]["function"]["name"] == "add"


def test_the_answer_is_the_packages_output_text_without_commentary(read):
    answer = said('{"sum": 1', "5}", phase="final_answer")
    item = read(response(said("First I take 7.", phase="commentary"), answer) | {"input": "?"})
    assert item.response == Response.model_validate(response(answer)).output_text


@pytest.mark.parametrize("reason", REASONS)
def test_an_incomplete_response_never_counts_as_finished(read, reason):
    reply = response(said("1"), status="incomplete", incomplete_details={"reason": reason})
    assert read(reply | {"input": "?"}).finish_reason == (
        "length" if reason == "max_output_tokens" else "error"
    )


def test_the_schema_binds_an_answer_and_not_a_refusal(read):
    chat = {"messages": [USER], "response_format": {"type": "json_schema", "json_schema": FORMAT}}
    asked = {"input": "?", "text": {"format": FORMAT}}
    refusal = said(parts=[{"type": "refusal", "refusal": "No."}])
    exchanges = [
        (chat, completion(content="15")),
        (asked, response(said("15"))),
        (chat, completion(refusal="No.")),
        (asked, response(refusal)),
    ]
    found = [read({"request": request, "response": reply}) for request, reply in exchanges]
    assert [(item.response, item.json_schema) for item in found] == [("15", SCHEMA)] * 2 + [("No.", None)] * 2


def test_the_older_functions_are_tools(read):
    item = read({"messages": [USER], "functions": [{"name": "add"}]} | completion(function_call=ADD))
    assert item.tools == [{"type": "function", "function": {"name": "add"}}]
    assert item.tool_calls == [{"type": "function", "function": ADD}]


def test_custom_tools_are_alike_in_both_apis(read):
    call = {"id": "c1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    tools = [{"type": "custom", "custom": {"name": "sql"}}]
    chat = {"messages": [USER], "tools": tools} | completion(tool_calls=[call])
    asked = {"input": "?", "tools": [{"type": "custom", "name": "sql"}]}
    reply = response({"type": "custom_tool_call", "call_id": "c1"} | call["custom"])
    for item in (read(chat), read({"request": asked, "response": reply})):
        assert (item.tools, item.tool_calls) == (tools, [call])


def test_calls_made_together_are_one_turn(read):
    calls = [{"type": "function_call", "call_id": name} | ADD for name in "ab"]
    results = [{"type": "function_call_output", "call_id": name, "output": "15"} for name in "ab"]
    items = [USER, {"type": "reasoning", "summary": []}, *calls, *results]
    assert read(response(said("15")) | {"input": items}).prompt == [
        USER,
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": name, "type": "function", "function": ADD} for name in "ab"],
        },
        *({"role": "tool", "content": "15", "tool_call_id": name} for name in "ab"),
    ]


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
AUDIO = {"id": "a", "data": "", "expires_at": 1, "transcript": "15"}
PICTURE = {"type": "image_generation_call", "id": "i", "status": "completed"}


@pytest.mark.parametrize(
    ("asked", "reply", "message"),
    [
        ({"input": "And 9?", "conversation": "conv_1"}, response(said("24")), "that the server keeps"),
        ({"input": "And 9?"}, response(said("24"), previous_response_id="r0"), "that the server keeps"),
        ({"input": "7, 8", "prompt": {"id": "pmpt_1"}}, response(said("15")), "that the server keeps"),
        ({"input": [{"type": "item_reference", "id": "m"}, USER]}, response(said("15")), "item_reference"),
        ({"input": "Draw 15."}, response(PICTURE), "image_generation_call"),
        ({"messages": [USER]}, completion(audio=AUDIO), "audio"),
        ({"messages": stored(IMAGE)}, completion(content="15"), "image_url"),
        ({"messages": {"data": [USER], "has_more": True}}, completion(content="15"), "one page"),
    ],
)
def test_an_exchange_that_is_not_all_there_as_text_is_refused(read, asked, reply, message):
    with pytest.raises(InputError, match=message):
        read({"request": asked, "response": reply})
