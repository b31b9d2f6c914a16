"""Write, verify, then claim: running a phase, or skipping it when it is verified and unchanged."""

import time

from ..core.hashing import digest, path_digest
from ..core.progress import notice
from ..core.store import PhaseRecord
from .phases.baseline import BASELINE
from .phases.check import CHECK
from .phases.collect import COLLECT
from .phases.gate import GATE
from .phases.pairs import PAIRS
from .phases.phase import Cycle, Phase
from .phases.rollout import ROLLOUT
from .phases.train import TRAIN

PHASES = {phase.name: phase for phase in (COLLECT, CHECK, PAIRS, BASELINE, TRAIN, GATE, ROLLOUT)}


def run_phase(cycle: Cycle, phase: Phase) -> None:
    if is_current(cycle, phase):
        notice(f"{phase.name:<9}{phase.verify(cycle)} (unchanged)")
        return
    store, root = cycle.workspace.store, cycle.workspace.root
    inputs, started = _fingerprint(cycle, phase), time.monotonic()
    store.reopen(cycle.number, [name for name in PHASES if phase in with_needs(PHASES[name])])
    written = phase.run(cycle)
    summary = phase.verify(cycle)
    outputs = {path.relative_to(root).as_posix(): path_digest(path) for path in written}
    seconds = time.monotonic() - started
    store.mark_done(cycle.number, phase.name, PhaseRecord(inputs=inputs, outputs=outputs, seconds=seconds))
    notice(f"{phase.name:<9}{summary} ({seconds:,.0f} s)")


def is_current(cycle: Cycle, phase: Phase) -> bool:
    record = cycle.workspace.store.phases(cycle.number).get(phase.name)
    return record is not None and record.inputs == _fingerprint(cycle, phase) and is_intact(cycle, phase)


def is_intact(cycle: Cycle, phase: Phase) -> bool:
    """It was done, and its outputs are as it left them."""
    record, root = cycle.workspace.store.phases(cycle.number).get(phase.name), cycle.workspace.root
    return record is not None and all(
        (root / path).exists() and path_digest(root / path) == known for path, known in record.outputs.items()
    )


def with_needs(phase: Phase) -> list[Phase]:
    """The phase after all that it depends on, in the cycle's order."""
    wanted = {phase, *(needed for name in phase.needs for needed in with_needs(PHASES[name]))}
    return [candidate for candidate in PHASES.values() if candidate in wanted]


def _fingerprint(cycle: Cycle, phase: Phase) -> str:
    done = cycle.workspace.store.phases(cycle.number)
    upstream = [done[name].outputs if name in done else None for name in phase.needs]
    return digest(cycle.blue, phase.inputs(cycle), upstream)
