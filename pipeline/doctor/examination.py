"""Every check in turn: the machine's, and then the configuration's if there is one."""

from collections.abc import Callable, Iterator
from itertools import chain

from ...core.errors import InputError
from ...core.settings.root import Settings
from . import installation
from .findings import Check, Finding, Note, findings


def examine(source: str | None, load: Callable[[], Settings]) -> Iterator[Finding]:
    """`source` names the configuration. With none, nothing outside this machine is asked."""
    yield from findings("python", installation.check_python())
    yield from findings("libraries", installation.check_libraries())
    try:
        settings = load()
        told = Note("ok", f"{source} loads." if source else "None here. `verdigris init` writes one.")
    except InputError as error:
        settings, source, told = Settings(), None, Note("broken", str(error))
    yield from findings("configuration", iter([told]))
    try:
        for subject, check in chain(
            _machine_checks(settings), _configured_checks(settings) if source else ()
        ):
            yield from findings(subject, check)
    except ImportError as error:
        detail = f"The other checks cannot run ({error}). Install Verdigris again."
        yield Finding(subject="libraries", status="broken", detail=detail)


def _machine_checks(settings: Settings) -> Iterator[tuple[str, Check]]:
    from . import machine  # Only now, so that a missing library has been named before it is imported.

    yield "awq extra", installation.check_extra("awq", wanted=settings.model.quantize)
    yield "postgres extra", installation.check_extra("postgres", wanted=bool(settings.database))
    yield "device", machine.check_device(settings.model)
    yield "cache", machine.check_cache()
    yield "sandbox", machine.check_sandbox(settings.checks.sandbox)


def _configured_checks(settings: Settings) -> Iterator[tuple[str, Check]]:
    from ...data.readers.logs import read_interactions
    from ...data.readers.preferences import read_pairs
    from . import inputs, model, servers, state

    yield "workspace", state.check_workspace(settings)
    yield "database", state.check_database(settings)
    yield "model", model.check_model(settings.model)
    yield "adapter", model.check_rank(settings)
    if settings.logs.paths:
        yield "logs", inputs.check_records(settings.logs.paths, read_interactions, settings)
    if settings.pairs.files:
        yield "pair files", inputs.check_records(settings.pairs.files, read_pairs, settings)
    yield "suites", inputs.check_suites(settings, "general")
    for field in settings.routing.trained:
        yield f"suites of {field}", inputs.check_suites(settings, field)
    for address in settings.checks.custom:
        yield "custom check", inputs.check_custom(address)
    yield "tracking", servers.check_tracking(settings)
    for setting, server in servers.named_servers(settings).items():
        yield setting, servers.check_server(setting, server)
