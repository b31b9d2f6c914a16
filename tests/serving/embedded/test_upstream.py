import asyncio
import threading

import pytest

from verdigris.core.errors import InputError
from verdigris.core.records import Question
from verdigris.core.settings.models import DecodingSettings
from verdigris.inference.generation import generate
from verdigris.serving.chat_model import ChatError
from verdigris.serving.embedded import upstream as upstream_module


def asking(text="Hi", **given):
    return {"messages": [{"role": "user", "content": text}], "temperature": 0} | given


def content(answer):
    return answer["choices"][0]["message"]["content"]


def adapter_weights(model):
    return sum("lora_" in name for name, _ in model.network.named_parameters())


async def status(call):
    with pytest.raises(ChatError) as failure:
        await call
    return failure.value.status


@pytest.fixture
def paused(model):
    """The network waits after its first pass, until this is set."""
    event, passes = threading.Event(), []

    def wait(*_):
        if passes:
            event.wait(30)
        passes.append(threading.current_thread())

    model.chat.stops = []
    model.network.model.register_forward_pre_hook(wait)
    event.passes = passes
    return event


def test_blue_and_green_at_once_answer_as_generate_does(model, serve, tiny_model, random_adapter, load):
    folders = [None, random_adapter(tiny_model(), 1), random_adapter(tiny_model(), 2)]
    texts = [f"What is {n}?" + " Now." * n for n in range(8)]

    async def scenario(upstream, _):
        served = [await upstream.load(f"v.{index}", folder) for index, folder in enumerate(folders)]
        return await asyncio.gather(*(each.complete(asking(text)) for each in served for text in texts))

    oracle, expected = load(tiny_model()), []
    for folder in folders:
        oracle.use(folder)
        expected += generate(oracle, [Question(prompt=t) for t in texts], DecodingSettings(max_new_tokens=12))
    answers = serve(model, scenario, batch_size=10)
    assert [(content(answer), answer["choices"][0]["finish_reason"]) for answer in answers] == [
        (reply.text, reply.finish_reason) for reply in expected
    ]


def test_a_seed_gives_the_same_answer_in_any_company(model, serve):
    async def scenario(_, base):
        seeded = asking(temperature=1.2, top_p=0.9, seed=-7)
        others = [base.complete(asking("x" * n, temperature=n / 10, n=2)) for n in range(1, 9)]
        return await base.complete(seeded), (await asyncio.gather(*others, base.complete(seeded)))[-1]

    first, second = serve(model, scenario)
    assert content(first) == content(second) != ""


def test_an_adapter_is_freed_after_its_last_name_and_call(model, serve, paused, tiny_model, random_adapter):
    folder = random_adapter(tiny_model())

    async def scenario(upstream, base):
        green, _, twin = [await upstream.load(name, folder) for name in ("green", "green", "twin")]
        assert await status(upstream.load("green", None)) == 409
        await upstream.unload("green")
        assert await status(green.complete(asking())) == 404
        chunks = twin.stream(asking())
        parts = [await anext(chunks)]
        paused.set()
        await upstream.unload("twin")
        await upstream.unload("twin")
        assert adapter_weights(model)
        parts += [chunk async for chunk in chunks]
        await base.complete(asking())
        assert not adapter_weights(model)
        again = await (await upstream.load("green", folder)).complete(asking())
        assert content(again) == "".join(part["choices"][0]["delta"].get("content", "") for part in parts)
        await upstream.unload("green")
        assert not adapter_weights(model)

    serve(model, scenario)


def test_an_adapter_that_does_not_fit_leaves_the_rest_serving(model, serve, tiny_model, random_adapter):
    async def scenario(upstream, base):
        before = await base.complete(asking())
        with pytest.raises(InputError, match="does not fit"):
            await upstream.load("green", random_adapter(tiny_model(intermediate_size=64)))
        assert content(await base.complete(asking())) == content(before)

    serve(model, scenario)


def test_the_queue_is_bounded_and_abandoned_calls_leave_it(model, serve, paused, monkeypatch):
    monkeypatch.setattr(upstream_module, "MOST_WAITING", 1)

    async def scenario(_, base):
        chunks = base.stream(asking())
        await anext(chunks)
        assert await status(base.complete(asking(n=2))) == 503
        waiting = asyncio.create_task(base.complete(asking()))
        await asyncio.sleep(0)
        assert await status(base.complete(asking())) == 503
        waiting.cancel()
        await chunks.aclose()
        await asyncio.wait([waiting])
        paused.set()
        await base.complete(asking(n=2, max_tokens=200))

    serve(model, scenario, batch_size=1, max_new_tokens=200)
    assert len(paused.passes) <= 2 + 400
    assert len(set(paused.passes)) == 1 and threading.main_thread() not in paused.passes


def test_a_failure_is_a_500_and_the_worker_goes_on(model, serve):
    def fail(*_):
        raise MemoryError("out of memory")

    async def scenario(_, base):
        with model.network.model.register_forward_pre_hook(fail):
            assert await status(anext(base.stream(asking()))) == 500
        assert (await base.complete(asking()))["usage"]["completion_tokens"]

    serve(model, scenario)


def test_closing_ends_calls_with_an_error(model, serve, paused):
    async def scenario(upstream, base):
        chunks = base.stream(asking())
        await anext(chunks)
        closing = asyncio.create_task(upstream.close())
        await asyncio.sleep(0)
        paused.set()
        await closing
        with pytest.raises(ChatError, match="shut down"):
            _ = [chunk async for chunk in chunks]
        assert await status(base.complete(asking())) == 503

    serve(model, scenario)


def test_a_prompt_that_the_cache_cannot_hold_is_refused(serve, tiny_model, load):
    with pytest.raises(ChatError, match="cache_megabytes"):
        model = load(tiny_model(max_position_embeddings=8192))
        serve(model, lambda _, base: base.complete(asking("x" * 3000)), cache_megabytes=1)
