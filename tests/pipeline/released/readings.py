"""What a release says of the workspace in the current folder, as plain data.

`write.py` stores the writer's answers in the archive, and the test asks today's code the same.
"""

import io
import json
import sys
from contextlib import redirect_stdout
from functools import partialmethod
from pathlib import Path
from unittest.mock import patch

from pydantic_core import to_json

from verdigris.core.settings.loading import load_settings
from verdigris.core.store import Store
from verdigris.pipeline.cli import main
from verdigris.pipeline.workspace import Workspace

COMMANDS = (
    ("status", "--json"),
    ("audit", "--json"),
    ("traffic",),
    ("learnt", "--json"),
    ("routing", "try", "Does rule 3 apply?", "--json"),
    ("rank", "Does rule 0 apply?", "--seed=0", "--json"),
)


def verdigris(*arguments, status=0):
    """What the command prints."""
    with patch.object(sys, "argv", ["verdigris", *arguments]), redirect_stdout(io.StringIO()) as out:
        try:
            main()
        except SystemExit as stop:
            assert stop.code == status, f"{arguments} ended with {stop.code}:\n{out.getvalue()}"
    return out.getvalue()


def _agent(workspace):
    from verdigris.serving.agent.shelves import Shelves

    shelves = Shelves(workspace.store, workspace.settings.checks.embedding_model)
    entries = shelves.read()
    by_vector = [len(shelves.search(each.kind, each.owner, each.text, 1, 0.999)) for each in entries]
    return {"entries": entries, "found by their own text": by_vector}


def _calibrator(workspace):
    from verdigris.serving.calibration.versions import Versions

    return Versions(workspace.store).latest()


def _rollouts(workspace):
    from verdigris.core.rollouts import Rollouts

    rollouts = Rollouts(workspace.store)
    return [[live, rollouts.history(live.number)] for live in rollouts.active().values()]


STORED = {"agent": _agent, "calibrator": _calibrator, "rollouts": _rollouts}


def read(name, time):
    """One of `NAMES`, as it stood at that time."""
    with patch.object(Store, "__init__", partialmethod(Store.__init__, clock=lambda: time)):
        if name in STORED:
            return json.loads(to_json(STORED[name](Workspace(load_settings(None)))))
        (command,) = (each for each in COMMANDS if each[0] == name)
        printed = verdigris(*command).replace(str(Path.cwd()), ".")
        return [json.loads(line) for line in printed.splitlines()]


NAMES = (*(command[0] for command in COMMANDS), *STORED)
