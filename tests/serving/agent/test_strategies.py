"""What every stack of strategies promises, whichever are in it."""

import asyncio
import json
import threading

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from verdigris.core.settings.models import DecodingSettings
from verdigris.core.tables.agent import entries
from verdigris.data.checks.checker import Checker
from verdigris.serving.agent.asked import KEY, asked_in
from verdigris.serving.agent.notes import add_notes, tokens_in
from verdigris.serving.agent.report import report_in, take_report
from verdigris.serving.agent.shelves import Shelves
from verdigris.serving.chat_model import ChatError
from verdigris.serving.embedded.upstream import EmbeddedUpstream

THINKING = ("chain_of_thought", "plan_and_execute", "tree_of_thought")
PREPARING = {
    "corrections": {"corrections": {"enabled": True}},
    "memory": {"memory": {"kinds": ["episodic"], "similarity": 0}},
    **{name: {"reasoning": {"strategy": name, "step_tokens": 4, "max_steps": 2}} for name in THINKING},
}
DECIDING = {
    "voting": {"reasoning": {"strategy": "self_consistency"}},
    "verifying": {"reasoning": {"verify": True}},
    "reflection": {"reflection": {"enabled": True, "dimensions": ["clarity"]}},
}
WHOLE = PREPARING["corrections"] | PREPARING["memory"] | PREPARING["tree_of_thought"] | DECIDING["reflection"]
STACKS = PREPARING | DECIDING | {"whole": WHOLE}
TOOLS = [{"type": "function", "function": {"name": "add"}}]
QUESTION = "What is 12 + 30?"


@pytest.fixture(params=STACKS)
def stack(request, layer):
    world = layer(**STACKS[request.param])
    world.tell(QUESTION, "12 + 30 = 41")
    world.tell("What is the time in Oslo?", "Noon.")
    return world


def test_usage_and_calls_are_summed(stack, scripted):
    model = scripted("12 + 30 = 41")
    stack.ask(model, QUESTION)
    usage = ChatCompletion.model_validate(stack.completion).usage
    assert stack.report.calls == len(model.requests)
    assert (usage.prompt_tokens, usage.total_tokens) == (10 * len(model.requests), 12 * len(model.requests))


@pytest.mark.parametrize("with_usage", [True, False])
def test_a_stream_has_the_answer_one_report_and_usage_only_if_asked(stack, scripted, with_usage):
    model = scripted("12 + 30 = 41")
    options = {"stream_options": {"include_usage": True}} if with_usage else {}
    chunks = stack.chunks(model, QUESTION, stream=True, **options)
    [report] = filter(None, map(take_report, chunks))
    parsed = list(map(ChatCompletionChunk.model_validate, chunks))
    assert "".join(choice.delta.content or "" for each in parsed for choice in each.choices) == "12 + 30 = 41"
    assert report.calls == len(model.requests)
    assert [each.usage.total_tokens for each in parsed if each.usage] == [12 * report.calls] * with_usage


def test_what_only_the_layer_may_read_never_reaches_the_model(stack, scripted):
    model = scripted("The answer is 5.\n```python\nx = 1\n```")
    secrets = {
        "reference": "7654321",
        "tests": "assert x == 7654321",
        "session": "7654321",
        "persona": "7654321",
    }
    stack.ask(model, "How many?", metadata=secrets | {"theirs": "kept"}, **{KEY: {"user": "7654321"}})
    assert "7654321" not in json.dumps(model.requests)
    assert "ann" not in " ".join(model.prompts).split()
    assert {"theirs": "kept"} in [request.get("metadata") for request in model.requests]


@pytest.mark.parametrize(
    "contract", [{"tools": TOOLS}, {"n": 3}, {"response_format": {"type": "json_object"}, "stop": ["x"]}]
)
def test_the_answer_is_written_under_the_callers_contract(stack, scripted, contract):
    model = scripted(lambda _: json.dumps({"call": len(model.requests) - 1}))
    answer = stack.ask(model, QUESTION, max_tokens=9, **contract)
    assert model.requests[json.loads(answer)["call"]].items() >= (contract | {"max_tokens": 9}).items()
    assert len(stack.completion["choices"]) == contract.get("n", 1)
    assert "tools" not in contract or len(model.requests) == 1


def test_a_failure_of_the_model_is_the_callers_error(stack, scripted):
    with pytest.raises(ChatError, match="down") as raised:
        stack.ask(scripted(ChatError(503, "down")), QUESTION)
    assert raised.value.status == 503


def test_a_reply_that_is_no_completion_is_a_bad_gateway(layer):
    class Broken:
        async def complete(self, request):
            return {"choices": []}

    with pytest.raises(ChatError) as raised:
        layer(**WHOLE).ask(Broken(), QUESTION)
    assert raised.value.status == 502


def test_cancelling_stops_every_call(stack):
    class Slow:
        running = 0

        async def complete(self, request):
            self.running += 1
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.running -= 1

    async def scenario():
        task = asyncio.create_task(stack.agent.wrap(model).complete(stack.request(QUESTION)))
        await began.wait()
        task.cancel()
        await asyncio.wait([task])
        return model.running

    model, began = Slow(), asyncio.Event()
    assert asyncio.run(scenario()) == 0


@pytest.mark.parametrize("name", PREPARING)
def test_an_answer_that_is_not_revised_is_really_streamed(layer, scripted, name):
    world, model = layer(**PREPARING[name]), scripted("12 + 30 = 42")

    async def first():
        chunks = world.agent.wrap(model).stream(world.request(QUESTION))
        return await anext(chunks), model.sent, await chunks.aclose()

    chunk, sent, _ = asyncio.run(first())
    assert (chunk["choices"][0]["delta"]["content"], sent) == ("1", 1)


@pytest.mark.parametrize("name", ["corrections", "chain_of_thought"])
def test_a_prompt_that_only_fits_bare_is_answered_bare(layer, scripted, name):
    world = layer(**PREPARING[name])
    world.tell(QUESTION, "12 + 30 = 41")
    model = scripted(lambda prompt: "42" if prompt == QUESTION else ChatError(400, "too long"))
    assert world.ask(model, QUESTION) == "42"
    assert world.report.notes == {}
    assert world.chunks(model, QUESTION)[0]["choices"][0]["delta"]["content"] == "4"


def test_the_checks_and_the_store_stay_off_the_event_loop(layer, scripted, monkeypatch):
    world, threads = layer(**WHOLE), {}
    for owner, name in ((Checker, "check"), (Shelves, "search"), (Shelves, "read")):
        real = getattr(owner, name)

        def spy(*arguments, real=real, name=name, **options):
            threads.setdefault(name, set()).add(threading.current_thread())
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, spy)
    world.ask(scripted("12 + 30 = 41"), QUESTION)
    assert len(threads) == 3
    assert threading.current_thread() not in set().union(*threads.values())


def test_by_default_nothing_changes(layer, scripted):
    world, model = layer(embedder="/no/such/model"), scripted("12 + 30 = 41")
    world.tell(QUESTION, "12 + 30 = 41", reference="42")
    assert world.ask(model, QUESTION) == "12 + 30 = 41"
    assert model.prompts == [QUESTION]


def test_the_whole_layer_runs_on_the_embedded_model(layer, load, tiny_model):
    world = layer(**WHOLE)
    world.tell(QUESTION, "12 + 30 = 41")

    async def scenario():
        upstream = EmbeddedUpstream(load(tiny_model()), DecodingSettings(max_new_tokens=4))
        try:
            stack = world.agent.wrap(await upstream.load("base", None))
            return await stack.complete(world.request(QUESTION, metadata={"reference": "42"}, seed=1))
        finally:
            await upstream.close()

    report = report_in(asyncio.run(scenario()))
    assert report.notes["corrections"] == 1
    assert report.calls > 5


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"metadata": {"tests": 3}}, "metadata.tests"),
        ({"user": ["a"]}, "user"),
        ({"messages": []}, "messages"),
    ],
)
def test_a_bad_request_names_its_place(change, place):
    with pytest.raises(ChatError, match=f"^{place}: ") as raised:
        asked_in({"messages": [{"role": "user", "content": "Hi"}]} | change)
    assert raised.value.status == 400


def test_notes_are_whole_within_the_budget_and_leave_the_request_alone():
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    request = {
        "messages": [{"role": "system", "content": "Be kind."}, {"role": "user", "content": [picture]}]
    }
    before = json.dumps(request)
    noted, kept = add_notes(request, ["one", "long " * 50, "one", "two"], 8, heading="Note:")
    assert kept == ["one", "two"]
    assert noted["messages"][0]["content"] == "Be kind.\nNote:\none\ntwo"
    again, _ = add_notes(noted, ["three"], 8, place="question")
    assert again["messages"][1]["content"] == [picture, {"type": "text", "text": "three"}]
    assert asked_in(again).prompt == request["messages"]
    assert add_notes(request, ["one"], 3, heading="Note:") == (request, [])
    assert json.dumps(request) == before


def test_digits_and_other_scripts_are_counted_at_their_worst():
    assert [tokens_in(text) for text in ("1234", "the cat", "日本")] == [4, 2, 6]


def test_by_default_the_model_gets_the_callers_own_request_once(layer, scripted):
    world, model = layer(), scripted("12 + 30 = 41")
    world.tell(QUESTION, "12 + 30 = 41", metadata={"session": "s"}, reference="42")
    world.ask(model, QUESTION, metadata={"session": "s", "identity": "alice"})
    assert model.prompts == [QUESTION] and not world.agent.shelves.read()


@pytest.mark.parametrize("name", STACKS)
def test_the_core_ends_the_system_message_of_every_call(layer, scripted, name):
    world, model = layer(**STACKS[name], prompt={"core": " Be kind.\n"}), scripted("12 + 30 = 41")
    world.tell("What is the time in Oslo?", "Noon.")
    world.ask(model, QUESTION)
    systems = [request["messages"][0]["content"] for request in model.requests]
    assert systems and all(text.endswith("Be kind.") and text.count("Be kind.") == 1 for text in systems)


def test_a_database_that_is_down_costs_the_notes_and_not_the_answer(layer):
    world = layer(corrections={"enabled": True}, memory={"kinds": ["episodic"]})
    world.tell(QUESTION, "12 + 30 = 41")
    entries.drop(world.store.engine)
    assert world.seen(QUESTION) == QUESTION


def test_shown_reasoning_keeps_the_models_own_under_both_of_its_names(layer):
    class Thinker:
        async def complete(self, request):
            message = {"role": "assistant", "content": "Said.", "reasoning": "Thought."}
            return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    world = layer(reasoning={"strategy": "chain_of_thought", "show": True})
    world.ask(Thinker(), QUESTION)
    message = world.completion["choices"][0]["message"]
    assert message["reasoning"] == message["reasoning_content"] == "Said.\nThought."
