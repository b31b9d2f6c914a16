"""The workspace's folder and its database, as they are: neither is made, marked or migrated."""

import stat

from ...core.database import stored_revision
from ...core.formats import FORMAT
from ...core.relocation import store_place
from ...core.settings.root import Settings
from ...core.tables import REVISION
from ..workspace import Workspace
from .findings import Check, Note
from .machine import check_room


def check_workspace(settings: Settings) -> Check:
    workspace = Workspace(settings)
    root = workspace.root
    yield check_room(root, "workspace")
    if not root.is_dir():
        return
    if workspace.format:
        yield Note("ok", f"Its files have format {workspace.format}, and this release writes {FORMAT}.")
    else:
        yield Note("ok", f"Its files have no format mark. The next run marks them as format {FORMAT}.")
    if root.stat().st_mode & stat.S_IXOTH:
        yield Note("warning", f"Other accounts can read the prompts in it. Run `chmod go-rwx {root}`.")


def check_database(settings: Settings) -> Check:
    place = store_place(settings.workspace.expanduser(), settings.database)
    if (revision := stored_revision(place)) is None:
        yield Note("ok", f"{place} holds nothing yet. The first run sets it up.")
    elif revision == REVISION:
        yield Note("ok", f"{place} is at revision {revision}, which is this release's.")
    else:
        yield Note(
            "ok", f"{place} is at revision {revision}. The next run upgrades it to {REVISION}, for good."
        )
