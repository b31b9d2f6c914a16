"""The workspace's folder and its database, as they are: neither is made, marked or migrated."""

import stat

from ...core.database import stored_revision
from ...core.formats import FORMAT
from ...core.relocation import require_state, store_place
from ...core.settings.root import Settings
from ...core.store import Store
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
    root = settings.workspace.expanduser()
    place = store_place(root, settings.database)
    revision = stored_revision(place)
    if isinstance(place, str) and revision in (None, REVISION):  # Opening any other would migrate it.
        require_state(root, place, Store(place) if revision else None)
    if revision is None:
        yield Note("ok", f"{place} holds nothing yet. The first run sets it up.")
    elif revision == REVISION:
        yield Note("ok", f"{place} is at revision {revision}, which is this release's.")
    else:
        yield Note(
            "ok", f"{place} is at revision {revision}. The next run upgrades it to {REVISION}, for good."
        )
