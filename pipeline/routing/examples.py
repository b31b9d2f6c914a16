"""Questions whose field is known: from labelled logs, the suites and the gateway's traffic."""

from collections import defaultdict
from collections.abc import Iterator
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


def examples_of(workspace: Workspace) -> list[Example]:
    """An even sample of each field, holding no more than that at any time."""
    random, seen = Random(workspace.settings.seed), defaultdict[str, int](int)
    kept = defaultdict[str, list[Example]](list)
    for question in _labelled(workspace):
        if text := routed_text(question.prompt):
            example, own = Example(text, question.field, question.problem or text), kept[question.field]
            seen[question.field] += 1
            if len(own) < MOST_OF_A_FIELD:
                own.append(example)
            elif (place := random.randrange(seen[question.field])) < MOST_OF_A_FIELD:
                own[place] = example
    return list({(each.text, each.field): each for own in kept.values() for each in own}.values())


def _labelled(workspace: Workspace) -> Iterator[Question]:
    """A record that is `general` only because it names no field has no label."""
    settings, logs = workspace.settings, workspace.settings.logs
    yield from workspace.suites.tasks("training")
    for interaction, values in read_with_values(logs.paths, logs, SetAside(), settings.fields):
        if interaction.field != "general" or values.get("field"):
            yield interaction
    # The router must not learn from its own guesses.
    calls, routed = interactions.c, routed_calls.c
    has_row = select(routed.number).where(routed.interaction == calls.id)
    named = has_row.where(routed.path == "named").exists() | (
        ~has_row.exists() & calls.field.not_in(["general", logs.field])
    )
    for logged in Traffic(workspace.store).read(calls.copy_of.is_(None), named):
        interaction = logged.served.interaction
        # A call that failed has no row, whoever chose its field.
        if interaction.field in settings.fields and not logged.served.failed:
            yield interaction
