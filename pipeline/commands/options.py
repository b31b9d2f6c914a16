"""Options that several subcommands share."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ...core.errors import InputError

if TYPE_CHECKING:
    from ...core.settings.root import Settings
    from ..workspace import Workspace

DEMO = Path(str(files("verdigris.configs") / "demo.yaml"))

Config = Annotated[
    Path | None,
    Option(
        "--config", "-c", envvar="VERDIGRIS_CONFIG", help="Settings file; verdigris.yaml if there is one."
    ),
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting, such as train.epochs=3.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON for scripts.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="OURS=YOURS", help="Map a key, such as response=output.")
]
FieldName = Annotated[
    str | None, Option("--field", help="Field of the records that name none. With no logs, a specialist.")
]
Specialist = Annotated[
    str | None,
    Option("--field", help="A specialist from routing.specialists, in place of the general model."),
]


def settings_from(config: Path | None, overrides: Sequence[str] | None, **flags: object) -> "Settings":
    """A flag such as `train__epochs=3` sets `train.epochs`, unless it is None."""
    from ...core.settings.loading import load_settings

    given = {name.replace("__", "."): value for name, value in flags.items() if value is not None}
    return load_settings(config, overrides or (), given)


def workspace_from(
    config: Path | None, overrides: Sequence[str] | None, specialist: str | None = None, **flags: object
) -> "Workspace":
    """Where there is no configuration but the demo has run, that is the workspace meant."""
    from ...core.settings.loading import DEFAULT_FILE
    from ..workspace import Workspace

    if config is None and not DEFAULT_FILE.exists() and not overrides:
        config = DEMO if Workspace(settings_from(DEMO, None)).exists else None
    settings = settings_from(config, overrides, **flags)
    return Workspace(settings) if specialist is None else Workspace(settings, _trained(specialist, settings))


def _trained(spelling: str, settings: "Settings") -> str:
    from ...core.fields import field_name, policy_for

    field, routing = field_name(spelling), settings.routing
    policy_for(field, settings.fields)
    if field in ("general", *routing.trained):
        return field
    if field in routing.fields:
        raise InputError(f"--field {field}: it is an endpoint, which no cycle trains. Remove its url.")
    raise InputError(f"--field {field}: it has no specialist. Add it to routing.specialists.")


def log_flags(columns: Sequence[str] | None, field: str | None) -> dict[str, object]:
    flags: dict[str, object] = {"logs__field": field}
    for column in columns or ():
        ours, equals, yours = column.partition("=")
        if not equals:
            raise InputError(f"--column {column}: expected our key and yours, such as response=output.")
        flags[f"logs__columns__{ours}"] = yours
    return flags


def refuse_without(needed: str, **flags: object) -> None:
    """A flag of a command's standalone form must not be ignored by its cycle form."""
    for name, value in flags.items():
        if value not in (None, False):
            raise InputError(f"--{name.replace('_', '-')} needs {needed}.")


def refuse_to_overwrite(
    out: Path, config: Path | None, settings: "Settings", tasks: Sequence[str] = ()
) -> None:
    """`out` may be none of the files that the settings or the command read."""
    from ...core.files import require_new_file
    from ...core.settings.loading import DEFAULT_FILE
    from ...data.readers.paths import find_files
    from ...data.readers.task_files import task_files
    from ...data.suites.suites import Suites

    inputs = [config or DEFAULT_FILE, *Suites(settings).files()]
    inputs += [path for source in tasks for path in task_files(source)]
    for pattern in (*settings.logs.paths, *settings.pairs.files):
        with suppress(InputError):  # What is not there cannot be lost.
            inputs += find_files([pattern])
    require_new_file(out, filter(Path.exists, inputs))
