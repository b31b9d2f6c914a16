"""Questions whose field is known: from labelled logs, the suites and the gateway's traffic."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain, repeat
from random import Random
from typing import NamedTuple

from sqlalchemy import select

from ...core.records import Question
from ...core.tables.live import interactions
from ...core.tables.routing import routed_calls
from ...core.traffic import Traffic
from ...data.readers.logs import read_with_values
from ...data.readers.set_aside import SetAside
from ...serving.routing.router import routed_text
from ..workspace import Workspace

MOST_OF_A_FIELD = 2000


class Example(NamedTuple):
    text: str
    field: str
    problem: str
    """Askings of one problem are never on both sides of a validation split."""
    call: str | None = None


def examples_of(workspace: Workspace) -> list[Example]:
    """An even sample of each field, holding no more than that at any time."""
    random, seen = Random(workspace.settings.seed), defaultdict[str, int](int)
    kept = defaultdict[str, list[Example]](list)
    for question, call in chain(zip(_in_files(workspace), repeat(None)), _in_traffic(workspace)):
        if text := routed_text(question.prompt):
            example, own = Example(text, question.field, question.problem or text, call), kept[question.field]
            seen[question.field] += 1
            if len(own) < MOST_OF_A_FIELD:
                own.append(example)
            elif (place := random.randrange(seen[question.field])) < MOST_OF_A_FIELD:
                own[place] = example
    return list({(each.text, each.field): each for own in kept.values() for each in own}.values())


def _in_files(workspace: Workspace) -> Iterator[Question]:
    """A record that is `general` only because it names no field has no label."""
    settings, logs = workspace.settings, workspace.settings.logs
    yield from workspace.suites.tasks("training")
    for interaction, values in read_with_values(logs.paths, logs, SetAside(), settings.fields):
        if interaction.field != "general" or values.get("field"):
            yield interaction


def _in_traffic(workspace: Workspace) -> Iterator[tuple[Question, str]]:
    """The latest of each field whose client named it. The router must not learn from its own guesses."""
    settings, calls, routed = workspace.settings, interactions.c, routed_calls.c
    has_row = select(routed.number).where(routed.interaction == calls.id)
    named = has_row.where(routed.path == "named").exists() | (
        calls.field.not_in(["general", settings.logs.field]) & ~has_row.exists()
    )
    query = select(calls.field, calls.number).where(calls.copy_of.is_(None), named).order_by(calls.number)
    latest = {field: deque[int](maxlen=MOST_OF_A_FIELD) for field in settings.fields}
    with workspace.store.engine.connect() as connection:
        own = query.where(calls.field.in_(latest)).execution_options(yield_per=MOST_OF_A_FIELD)
        for field, number in connection.execute(own):
            latest[field].append(number)
    for numbers in filter(None, latest.values()):
        for logged in Traffic(workspace.store).read(calls.number.in_(list(numbers))):
            if not logged.served.failed:  # A call that failed has no row, whoever chose its field.
                yield logged.served.interaction, logged.served.interaction.id
