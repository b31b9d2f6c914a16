"""The agent layer and the router, before a model that answers at once, and their commands."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

from verdigris.core.live import Served
from verdigris.core.records import Interaction, ModelVersion
from verdigris.core.settings.loading import load_settings
from verdigris.core.settings.root import Settings
from verdigris.core.store import Store
from verdigris.core.traffic import Traffic
from verdigris.pipeline.workspace import Workspace
from verdigris.serving.agent.agent import Agent
from verdigris.serving.agent.corrections import KIND
from verdigris.serving.agent.learning.minds import EVERYONE, Holder, Lesson, Minds
from verdigris.serving.agent.memory.memory import OwnMemory
from verdigris.serving.agent.report import store_answers
from verdigris.serving.agent.sameness import topic_of
from verdigris.serving.agent.shelves import Entry, owner_of
from verdigris.serving.chat_model import ChatModel, Json
from verdigris.serving.chat_request import read_request
from verdigris.serving.fleet import Sources
from verdigris.serving.gateway import Gateway

from ..corrections_scale import RandomShelves
from .timing import Timing, time_call, time_command

_USER, _BASE = "ann", ModelVersion(base_hash="stub")
_REPEATS = 30
_QUESTIONS = {
    "mathematics": "What is {} + {}?",
    "software_engineering": "In Python, what does max({}, {}) return?",
}
_ON = {"enabled": True}
_MEMORY = {"kinds": ["semantic", "episodic", "working", "graph"]}
_LAYERS: dict[str, Json] = {
    "corrections": {"corrections": _ON},
    "memory": {"memory": _MEMORY},
    "lessons and traits": {"learning": _ON, "traits": _ON},
    "no layer": {},
    "the core": {"prompt": {"core": "Be brief."}},
    "verify": {"reasoning": {"verify": True}},
    "self-consistency": {"reasoning": {"strategy": "self_consistency"}},
}


class _Scripted:
    """An upstream, and each of its models."""

    def __init__(self) -> None:
        self._answers = count()

    async def complete(self, request: Json) -> Json:
        message = {"role": "assistant", "content": f"The answer is {next(self._answers) % 7}."}
        return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    async def stream(self, request: Json) -> AsyncGenerator[Json]:
        [choice] = (await self.complete(request))["choices"]
        yield {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": "stop"}]}

    async def load(self, name: str, adapter: Path | None) -> ChatModel:
        return self

    async def unload(self, name: str) -> None:
        """It holds nothing."""

    async def close(self) -> None:
        """It holds nothing."""


def _question(number: int, field: str = "mathematics") -> str:
    return _QUESTIONS[field].format(*Random(number).sample(range(10_000), 2))


def _call(number: int) -> Served:
    answer = Interaction(id=str(number), prompt=_question(number), response="The answer is 0.", session="s")
    return Served(interaction=answer, time=time.time(), user=_USER)


def _configure(folder: Path, **sections: object) -> Workspace:
    folder.mkdir()
    (file := folder / "verdigris.yaml").write_text(json.dumps({"workspace": str(folder), **sections}))
    return Workspace(load_settings(file))


async def _chat(name: str, size: str, settings: Settings, store: Store) -> Timing:
    """Through a gateway less its HTTP, until the call is stored. Its background work counts too."""

    async def nothing_streams(_: Json) -> None:
        pass

    async def ask(number: int) -> None:
        messages = [{"role": "user", "content": f"{_question(number)} Is it odd?"}]
        body = {"messages": messages, "user": _USER, "metadata": {"session": "s", "identity": "1"}}
        await gateway.serve(read_request(body, 0, settings), nothing_streams)

    gateway = Gateway("benchmark", settings, store, _Scripted(), Sources(lambda _: None, None), "stub")
    async with gateway.running("in process"):
        await ask(-1)
        began, cpu_began = time.perf_counter(), time.process_time()
        for number in range(_REPEATS):
            await ask(number)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_began
    return Timing(f"chat with {name}", size, seconds / _REPEATS, cpu / _REPEATS)


def _fill_shelves(workspace: Workspace, entries: int) -> None:
    shelves = RandomShelves(workspace.store, workspace.settings.checks.embedding_model)
    own, now = OwnMemory(shelves, owner_of(_USER), 1), time.time()
    topics = [topic_of(_call(-number).interaction) for number in range(entries)]
    entry = partial(Entry, kind=KIND, owner=owner_of(_USER), details={"answer": "7"}, time=now)
    shelves.put([entry(key=each.key, text=each.text, tag=each.signature) for each in topics])
    own.facts.remember(*(f"Parcel {number} is mine." for number in range(entries)))


def _fill_minds(minds: Minds, identities: int) -> None:
    with minds.editing() as editor:
        for number in range(identities):
            holder, lesson = Holder("default", str(number)), Lesson(text="Count twice.", drawn_from=())
            editor.set(holder, lessons=(lesson,))
            editor.log(holder, "drew a lesson", "failures")


def _python_calls(workspace: Workspace, size: str, calls: int) -> Iterator[Timing]:
    layers = {"corrections": _ON, "memory": _MEMORY | {"extract": True}, "learning": _ON, "traits": _ON}
    with Agent(Settings.model_validate({"agent": layers}), workspace.store) as agent:
        answers, many = [(_call(number), None) for number in range(calls)], f"{calls:,} wrong answers, {size}"
        # An hour ago, or each gateway below would begin by reading them again.
        traffic = Traffic(Store(workspace.root / "state.db", lambda: time.time() - 3600))
        yield time_call("store_answers()", many, lambda: store_answers(traffic, "", answers))
        holders = [(str(number), Holder("default", "1")) for number in range(calls)]
        yield time_call("Learning.attribute()", many, lambda: agent.learning.attribute(holders))
        yield time_call("Agent.tick()", many, lambda: list(iter(agent.tick, False)))
        yield time_call("Agent.tick(), idle", size, agent.tick, _REPEATS)
        yield time_call("Agent.review()", size, lambda: asyncio.run(agent.review(_Scripted(), _BASE)))
        own, cats = agent.memory.of(_USER), map("Cat {}".format, count())  # Each is embedded anew.
        own.facts.similar("Whose parcel?")
        methods: dict[str, Callable[[], object]] = {
            "Facts.remember()": lambda: own.facts.remember(next(cats), category="pets"),
            "Facts.similar()": lambda: own.facts.similar(next(cats)),
            "Facts.of_category()": lambda: own.facts.of_category("pets"),
            "Episodes.timeline()": lambda: own.episodes.timeline("s"),
            "Working.hold()": lambda: own.working("s").hold("topic", next(cats)),
            "Graph.relate()": lambda: own.graph.relate("Ann", "owns", next(cats)),
            "Graph.around()": lambda: own.graph.around(next(cats)),
        }
        yield from (time_call(name, size, method, _REPEATS) for name, method in methods.items())


def _agent(scale: int, folder: Path) -> Iterator[Timing]:
    workspace, size = _configure(folder), f"{1000 * scale:,} corrections and memories"
    _fill_shelves(workspace, 1000 * scale)
    _fill_minds(Minds(workspace.store), 100 * scale)
    yield from _python_calls(workspace, size, 50 * scale)
    for name, layer in _LAYERS.items():
        yield asyncio.run(_chat(name, size, Settings.model_validate({"agent": layer}), workspace.store))
    yield time_command("learnt", f"{100 * scale:,} identities", cwd=folder)


def _routing(scale: int, folder: Path) -> Iterator[Timing]:
    fields, size = list(_QUESTIONS), f"{1000 * scale:,} examples"
    workspace = _configure(folder, routing={"specialists": fields})
    for field in fields:
        store, green = workspace.store.of_field(field), _BASE.model_copy(update={"adapter_hash": field})
        store.promote(store.begin_cycle("stub", _BASE).number, _BASE, green, "For the benchmark.")
        named = (
            Interaction(id=f"{field}{n}", prompt=_question(n, field), response="7", field=field)
            for n in range(500 * scale)
        )
        Traffic(store).record("benchmark", [Served(interaction=each, time=time.time()) for each in named])
    yield time_command("routing fit --no-confidence", size, cwd=folder)
    yield time_command("routing try", size, "What is 17 + 26?", cwd=folder)
    for name, fan_out in (("the router", "never"), ("the arbiter and an auction", "always")):
        settings = Settings.model_validate({"routing": {"specialists": fields, "fan_out": fan_out}})
        yield asyncio.run(_chat(name, size, settings, workspace.store))


def _with_a_model(scale: int, folder: Path) -> Iterator[Timing]:
    """A random one, so its answers are wrong and the prompt is not promoted."""
    from ..random_awq import TINY, write_random_awq

    problems = 5 * scale
    suite = {"source": "arithmetic", "collect": 8, "development": problems, "evaluation": 6 * problems}
    workspace = _configure(
        folder,
        model={"base": str(folder / "model")},
        suites=[suite | {"claims": False}],
        decoding={"max_new_tokens": 2},
        routing={"unsure": {"mathematics": "abstain"}},
    )
    write_random_awq(folder / "model", TINY, "cpu")
    with Minds(workspace.store).editing() as editor:
        editor.set(EVERYONE, lessons=(Lesson(text="Count twice.", drawn_from=()),))
    size = f"{7 * problems:,} problems, a one-layer model"
    yield time_command("evolve --force", size, cwd=folder, exits=(3, 4))
    yield time_command("routing fit", f"{problems:,} problems, a one-layer model", cwd=folder)


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    for part in (_agent, _routing, _with_a_model):
        yield from part(scale, folder / part.__name__)
