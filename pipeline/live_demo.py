"""The live demo: a real gateway process, and users who call it over HTTP until its rollout is decided."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import httpx

from ..core.decisions import RolloutState
from ..core.errors import VerdigrisError
from ..core.records import Task, as_messages
from ..core.rollouts import Rollouts
from ..core.traffic import Traffic
from ..serving.api.access import client_key
from .display import stdout
from .phases.phase import Cycle
from .phases.rollout import rollout_states

_USERS_AT_ONCE = 24
_BAR = 40
_POLL_SECONDS = 0.2


def send_traffic(cycle: Cycle, serve_arguments: Sequence[str]) -> None:
    store = cycle.workspace.store
    live = Rollouts(store).of_cycle(cycle.number)
    asked = live.state.early_requests if live else 0  # After an interruption, no problem comes twice.
    tasks = islice(cycle.workspace.suites.traffic(cycle.number), asked, None)
    with _gateway(cycle, serve_arguments) as address:
        stdout.print(f"{'Requests':>8}  {'Share of GREEN':<{_BAR + 5}}  Evidence  Phase", style="bold")
        asyncio.run(_play_users(cycle, address, tasks))


@contextmanager
def _gateway(cycle: Cycle, arguments: Sequence[str]) -> Generator[str]:
    traffic = Traffic(cycle.workspace.store)
    others = {each.id for each in traffic.running()}
    command = [sys.executable, "-P", "-m", "verdigris.pipeline.cli", "serve", "--port=0", *arguments]
    with subprocess.Popen(command) as process:
        try:
            while not (ours := [each for each in traffic.running() if each.id not in others]):
                if process.poll() is not None:
                    raise VerdigrisError("the gateway did not start. Its own message is above.")
                time.sleep(_POLL_SECONDS)
            yield ours[0].address
        finally:
            process.terminate()


async def _play_users(cycle: Cycle, address: str, tasks: Iterator[Task]) -> None:
    settings = cycle.workspace.settings
    headers = {"Authorization": f"Bearer {key}"} if (key := client_key(settings.serve)) else {}
    async with httpx.AsyncClient(
        base_url=f"{address}/v1", headers=headers, timeout=settings.serve.answer_seconds, trust_env=False
    ) as client:
        while not (state := rollout_states(cycle)[-1]).decided:
            _show(state)
            if not (asked := list(islice(tasks, _USERS_AT_ONCE))):
                raise VerdigrisError("the suites have no fresh task left. End it with `verdigris rollback`.")
            try:
                await asyncio.gather(*(_ask(client, task, settings.serve.name) for task in asked))
            except httpx.HTTPError as error:
                raise VerdigrisError(f"{address}: {error!r}. Run the demo again to go on.") from error
    _show(state)


async def _ask(client: httpx.AsyncClient, task: Task, model: str) -> None:
    """The gateway learns the right answer only afterwards, as it would from a real user."""
    request = {
        "model": model,
        "messages": as_messages(task.prompt),
        "temperature": 0,
        "user": f"user-{task.id}",
        "metadata": {"field": task.field},
    }
    reply = (await client.post("chat/completions", json=request)).raise_for_status().json()
    (await client.post("feedback", json={"id": reply["id"], "reference": task.reference})).raise_for_status()


def _show(state: RolloutState) -> None:
    green = round(state.share * _BAR)
    stdout.print(f"{state.requests:>8,}  ", end="")
    stdout.print("█" * green, style="green", end="")
    stdout.print("░" * (_BAR - green), style="blue", end="")
    stdout.print(f" {state.share:>4.0%}  {state.proof:>8.1f}  {state.phase_in_words}")
