"""Calibrating each version's confidence, on the development problems of each field that it answers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ...core.progress import notice
from ...core.records import Interaction, ModelVersion, Reply, Task
from ...core.rollouts import Rollouts
from ...core.settings.routing import endpoint_name
from ...core.settings.serving import ServerSettings
from ...data.suites.suites import Suites
from ..workspace import Workspace

Ask = Callable[[list[Task]], list[Reply]]


def calibrate_all(workspace: Workspace) -> Iterator[str]:
    """Every version that serves or is rolling out, and every endpoint. A line on each."""
    settings, routes = workspace.settings, Rollouts(workspace.store).routes()
    endpoints = {each.field: each for each in settings.routing.specialists if each.url}
    askers: dict[ModelVersion | None, Ask] = {}
    for field in settings.routing.watched:
        if server := endpoints.get(field):
            yield _calibrate(
                workspace, field, endpoint_name(server), partial(_ask_endpoint, workspace, server)
            )
            continue
        route = routes.get(field) or routes["general"]
        for known in (route.rollout.blue, route.rollout.green) if route.rollout else (route.blue,):
            version = known or ModelVersion(base_hash=workspace.checkpoint.hash)
            ask = askers.setdefault(version, _asker(workspace, version))
            yield _calibrate(workspace, field, version.name, ask)


def calibrate_green(workspace: Workspace, green: ModelVersion) -> None:
    """Before it gets traffic, for the fields that it would answer."""
    routing, store = workspace.settings.routing, workspace.store
    if not routing.watched or any(each.version == green for each in store.standing()):
        return
    others = {*store.specialists(), *(each.field for each in routing.specialists if each.url)}
    ask = _asker(workspace, green)
    for field in routing.watched:
        if field == store.field or (store.field == "general" and field not in others):
            notice(_calibrate(workspace, field, green.name, ask))


def _calibrate(workspace: Workspace, field: str, version: str, ask: Ask) -> str:
    from ...promotion.evaluation import fit_confidence
    from ...serving.routing.learnt import save_confidence

    if not (tasks := Suites(workspace.settings, field=field).tasks("development")):
        return f"{field}: {version} is not calibrated, since no suite has development problems in that field."
    replies = ask(tasks)
    checked = workspace.checker.check_all(map(Interaction.of, tasks, replies), evaluation=True)
    verdicts = [each.verdict for each in checked]
    save_confidence(workspace.store, field, version, fit_confidence(replies, verdicts))
    right = sum(each.status == "passed" for each in verdicts)
    return f"{field}: {version} is calibrated on {len(tasks):,} answers, of which {right:,} were right."


def _asker(workspace: Workspace, version: ModelVersion) -> Ask:
    """A task that two fields share is asked once."""
    known: dict[str, Reply] = {}

    def ask(tasks: list[Task]) -> list[Reply]:
        new = [task for task in tasks if task.id not in known]
        known.update(zip((task.id for task in new), workspace.ask(version, new, "Calibrating"), strict=True))
        return [known[task.id] for task in tasks]

    return ask


def _ask_endpoint(workspace: Workspace, server: ServerSettings, tasks: Sequence[Task]) -> list[Reply]:
    import asyncio

    from ...inference.endpoint import Endpoint
    from ...serving.agent.prompt import prompted
    from ...serving.remote.server import Server

    async def own_model() -> str:
        remote = Server(server)
        try:
            return await remote.own_model()
        finally:
            await remote.close()

    calls = workspace.settings.endpoint.model_copy(update={"api_key_variable": server.key_variable})
    endpoint = Endpoint(server.url or "", server.model or asyncio.run(own_model()), calls)
    core, no_prompt = workspace.settings.agent.prompt.core, ModelVersion(base_hash="")
    return endpoint.answer([prompted(task, no_prompt, core) for task in tasks], workspace.settings.decoding)
