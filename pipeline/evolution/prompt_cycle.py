"""A cycle whose GREEN is BLUE's weights with another prompt, and the prompt's part in the cycles after it."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from ...core.database import writing
from ...core.errors import InputError
from ...core.files import write_record, write_records
from ...core.progress import notice, printable
from ...core.prompts import Proposal, full_prompt, proposals, record_proposal, with_prompt
from ...core.records import ModelVersion
from ...core.rollouts import Rollouts
from ...core.store import Deployment, Store
from ...data.readers.preferences import read_pairs
from ...promotion import rollout
from ...serving.agent.prompt import prompted
from ..calibration.snapshot import take_snapshot
from ..concluding import was_rolled_back
from ..phases.phase import Cycle
from ..unattended.drift import find_drift, longest_stretch
from ..unattended.drift_series import live_series
from ..workspace import Workspace

Proposer = Callable[[Workspace], Proposal]


def is_prompt_cycle(cycle: Cycle) -> bool:
    return cycle.number in proposals(cycle.workspace.store)


def _require_no_open_green(workspace: Workspace) -> None:
    """A new cycle would leave it unjudged for good."""
    store = workspace.store
    if not (last := store.last_cycle()):
        return
    waiting = last.outcome is None and "train" in store.phases(last.number) and store.is_serving(last.blue)
    if waiting or last.outcome == "rolling_out":
        raise InputError(
            f"the GREEN of cycle {last.number} is not decided yet. Run `verdigris cycle --wait` first."
        )


def begin_prompt_cycle(workspace: Workspace, propose: Proposer) -> Cycle:
    """Its prompt never changes, so it needs no phase to make its GREEN."""
    _require_no_open_green(workspace)
    store, blue, proposal = workspace.store, workspace.blue(), propose(workspace)
    green = with_prompt(blue, proposal.text)
    if was_rolled_back(store, green):
        raise InputError(
            f"that prompt, as {green.name}, was rolled back, and a rollback stands. Give another."
        )
    cycle = Cycle(workspace, store.begin_cycle(workspace.checkpoint.name, blue).number, blue)
    write_record(cycle.files.green_version, green)
    take_snapshot(cycle)
    record_proposal(store, cycle.number, proposal)
    notice(f"Starting cycle {cycle.number} in {workspace.root}, against BLUE {blue.name}")
    notice(printable(f"{'prompt':<9}GREEN is {green.name}. {proposal.origin}\n{proposal.text}"))
    return cycle


def pairs_to_train_on(cycle: Cycle) -> Path:
    """GREEN learns under the core and BLUE's prompt. The cycle's own pairs stay bare, for replay."""
    core = cycle.workspace.settings.agent.prompt.core
    if not full_prompt(cycle.blue, core):
        return cycle.files.pairs
    pairs = read_pairs([cycle.files.pairs], fields=cycle.workspace.settings.fields)
    path = cycle.files.pairs.with_name("prompted_pairs.jsonl")
    write_records(path, (prompted(pair, cycle.blue, core) for pair in pairs))
    return path


def roll_back_declined_prompts(workspace: Workspace, actor: str) -> None:
    """After the cooldown the earlier version has no traffic, so its stored answers stand in."""
    proposed, active = proposals(workspace.store), Rollouts(workspace.store).active()
    for field in ("general", *workspace.store.specialists()) if proposed else ():
        store = workspace.store.of_field(field)
        if field in active or not (serving := store.serving()) or serving.cycle not in proposed:
            continue
        (before,) = (cycle.blue for cycle in store.cycles() if cycle.number == serving.cycle)
        untried = not Rollouts(store).of_cycle(serving.cycle)
        if reason := _decline(workspace, serving.version, before, untried):
            _take_back(store, serving, reason, actor)


def _take_back(store: Store, promotion: Deployment, reason: str, actor: str) -> None:
    """This very promotion: another gateway may have seen the same decline, and acted first."""
    rollouts, version = Rollouts(store), promotion.version
    if live := rollouts.of_cycle(promotion.cycle):
        rollouts.change(
            live.number,
            lambda _, state: (
                rollout.roll_back(state, reason, store.clock()) if store.is_serving(version) else state
            ),
            actor,
        )
        return
    with writing(store.engine) as connection:
        if store.is_serving(version):
            store.deploy(connection, "rollback", version, promotion.cycle, reason, actor)


def _decline(workspace: Workspace, version: ModelVersion, before: ModelVersion, untried: bool) -> str | None:
    """A fall that leaves it above the version before it is no reason to go back to that.

    One that is `untried` by a live rollout may be worse from its first answer, with no fall of its own.
    """
    of_before = {each.field: each.utilities for each in live_series(workspace, before)}
    for field, delta, series, _ in live_series(workspace, version):
        count, last_before = len(series), of_before.get(field, [])[-longest_stretch(delta) :]
        drift = find_drift(series, delta, count)
        if untried and not drift:
            drift = find_drift(last_before[-count:] + series, delta, count)
        earlier = drift and last_before[-4 * drift.window :]
        if drift and (not earlier or drift.recent < fmean(earlier)):
            return (
                f"With this prompt, live utility in {field} fell from {drift.baseline:.3f} to "
                f"{drift.recent:.3f}, and stayed down for {drift.window:,} interactions."
            )
    return None
