"""The subcommand that says what this machine can do."""

from collections import Counter
from functools import partial

from typer import Exit

from ...core.errors import ExitStatus
from .options import AsJson, Config, Overrides, settings_from

_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red"}


def doctor(as_json: AsJson = False, config: Config = None, overrides: Overrides = None) -> None:
    """Say what this machine can do, and what the configuration lacks. It changes nothing."""
    from ...core.progress import printable
    from ...core.settings.loading import DEFAULT_FILE
    from ..display import stdout
    from ..doctor.examination import examine

    file = config or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    source, counts = str(file) if file else "--set" if overrides else None, Counter[str]()
    for finding in examine(source, partial(settings_from, config, overrides)):
        counts[finding.status] += 1
        if as_json:
            print(finding.model_dump_json(), flush=True)
        else:
            stdout.print(f"{finding.status:<8}", style=_STYLES[finding.status], end="")
            stdout.print(printable(f"{finding.subject:<15} {finding.detail}").replace("\n", "\n" + " " * 24))
    if not as_json:
        stdout.print(f"Broken: {counts['broken']}. Warnings: {counts['warning']}.", style="bold")
    if counts["broken"]:
        raise Exit(ExitStatus.FAILURE)
