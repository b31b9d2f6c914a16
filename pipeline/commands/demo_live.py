"""The subcommand that shows a live canary."""

import shlex

from .cycle import report_ending
from .options import DEMO, Overrides, settings_from

_LIVE = ("workspace=runs/demo-live", "rollout.traffic=live", "rollout.feedback_seconds=2")


def demo_live(overrides: Overrides = None) -> None:
    """Train as the demo does, then shift real HTTP traffic to GREEN until it is promoted."""
    from ...core.progress import notice
    from ..cycle import run_cycle
    from ..live_demo import send_traffic
    from ..tracking.tracker import Tracker
    from ..workspace import Workspace

    changes = [*_LIVE, *(overrides or ())]
    workspace = Workspace(settings_from(DEMO, changes))
    arguments = [f"--config={DEMO}", *(f"--set={change}" for change in changes)]
    cycle, outcome = run_cycle(workspace, start="same")
    if outcome == "rolling_out":
        workspace.release_model()
        send_traffic(cycle, arguments)
        Tracker(workspace).sync(running=False)
        outcome = last.outcome if (last := workspace.store.last_cycle()) else None
    report_ending(cycle, outcome, "rollout")
    notice(f"Call it yourself: verdigris serve {shlex.join(arguments)}")
