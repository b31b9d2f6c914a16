"""Putting a workspace's gateway together."""

import secrets
from functools import partial
from itertools import islice
from pathlib import Path

from ..core.errors import InputError
from ..core.files import read_records
from ..core.prompts import weights_of
from ..core.records import ModelVersion, Pair, Question
from ..core.rollouts import Rollouts
from ..serving.fleet import Sources
from ..serving.gateway import Gateway
from ..serving.probe import PROMPTS
from .workspace import Workspace

_PAIRS_TO_CHOOSE_FROM = 200


def open_gateway(workspace: Workspace) -> Gateway:
    """For a remote upstream, nothing here imports torch or fetches weights."""
    settings, id = workspace.settings, secrets.token_hex(8)
    if settings.serve.upstream.url:
        from ..serving.remote.upstream import RemoteUpstream

        sources = Sources(partial(_remote_adapter, workspace), partial(_probe_prompts, workspace))
        return Gateway(id, settings, workspace.store, RemoteUpstream(settings.serve.upstream), sources)
    base_hash, model = workspace.blue().base_hash, workspace.model  # It says so before torch's slow import.
    from ..serving.embedded.upstream import EmbeddedUpstream

    upstream = EmbeddedUpstream(model, settings.decoding)
    sources = Sources(partial(_local_adapter, workspace), None)
    return Gateway(id, settings, workspace.store, upstream, sources, base_hash)


def _local_adapter(workspace: Workspace, version: ModelVersion) -> Path | None:
    if version.base_hash != workspace.checkpoint.hash:
        raise InputError(f"it was not trained on {workspace.checkpoint.name}. Correct model.base.")
    return workspace.verified_adapter(version)


def _remote_adapter(workspace: Workspace, version: ModelVersion) -> Path | None:
    """A gateway on another machine than the training need not have the files."""
    folder = workspace.adapter_folder(version)
    return workspace.verified_adapter(version) if folder.exists() else folder


def _probe_prompts(workspace: Workspace, version: ModelVersion) -> list[Question]:
    """Short ones that the adapter was trained on, where it differs most from the base."""
    store = workspace.store
    cycles = [each.cycle for each in Rollouts(store).active().values() if weights_of(each.green) == version]
    for field in ("general", *store.specialists()):
        cycles += [
            each.cycle for each in store.of_field(field).standing() if weights_of(each.version) == version
        ]
    files = [workspace.cycle_folder(cycle) / "pairs.jsonl" for cycle in cycles]
    if not (file := next(filter(Path.exists, files), None)):
        return []
    pairs = {str(pair.prompt): pair for pair in islice(read_records(file, Pair), _PAIRS_TO_CHOOSE_FROM)}
    return [pairs[prompt] for prompt in sorted(pairs, key=len)[:PROMPTS]]
