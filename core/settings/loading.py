"""Reading a configuration file, with errors that give the line."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError

from ..errors import InputError
from .root import Settings
from .section import UNKNOWN_KEY

DEFAULT_FILE = Path("verdigris.yaml")


class _Change(NamedTuple):
    given_by: str
    key: str
    value: object


def load_settings(
    path: Path | None, overrides: Sequence[str] = (), flags: Mapping[str, object] | None = None
) -> Settings:
    """With no path, `verdigris.yaml` if there is one, else the defaults.

    An override is text, such as `train.epochs=3`. A flag has such a key and a value, and comes last.
    """
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    given, tree = _read(path) if path else ({}, None)
    changes = [*map(_override, overrides), *(_Change("an option", *flag) for flag in (flags or {}).items())]
    for change in changes:
        _put(given, change)
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        lines = (f"{_place(each, path, tree, changes)}: {_cause(each)}" for each in error.errors())
        raise InputError("\n".join(lines)) from error


def _override(text: str) -> _Change:
    key, _, written = text.partition("=")
    try:
        (value,) = yaml.safe_load_all(written)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"--set {text:.200}: expected a key and a value, such as train.epochs=3.") from error
    return _Change("--set", key, value)


def _read(path: Path) -> tuple[dict[str, Any], yaml.Node | None]:
    try:
        text = path.read_bytes()
        tree = yaml.compose(text, yaml.SafeLoader)
        given = yaml.safe_load(text) or {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `verdigris init` writes a configuration.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML ({error.problem}).") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML ({str(error).splitlines()[0]}).") from error
    if not isinstance(given, dict):
        raise InputError(f'{path}: expected "key: value" lines. `verdigris init` writes an example.')
    _refuse_repeated_keys(tree, path, set())
    return given, tree


def _refuse_repeated_keys(node: yaml.Node | None, path: Path, visited: set[int]) -> None:
    """YAML keeps the last of two equal keys, which would silently drop a whole section."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in visited:
        return
    visited.add(id(node))
    children, seen = node.value, set[str]()
    if isinstance(node, yaml.MappingNode):
        children = [child for _, child in node.value]
        for key, _ in node.value:
            if key.value in seen:
                line = key.start_mark.line + 1
                raise InputError(f'{path}, line {line}: "{key.value}" appears twice. Merge them.')
            seen.add(key.value)
    for child in children:
        _refuse_repeated_keys(child, path, visited)


def _put(given: Any, change: _Change) -> None:
    *parents, last = (int(part) if part.isdecimal() else part for part in change.key.split("."))
    try:
        for part in parents:
            if isinstance(given, dict) and given.get(part) is None:
                given[part] = {}
            given = given[part]
        given[last] = change.value
    except (LookupError, TypeError) as error:
        raise InputError(f"{change.given_by} {change.key}: the settings have no such place.") from error


def _place(problem: Any, path: Path | None, tree: yaml.Node | None, changes: Sequence[_Change]) -> str:
    """Where the faulty value was given. The file may have a sound one under the same key."""
    unknown = [problem["ctx"]["key"]] if problem["type"] == UNKNOWN_KEY else []
    keys = [*problem["loc"], *unknown]
    dotted = "".join(f"{key}." for key in keys)
    if change := next((each for each in reversed(changes) if dotted.startswith(f"{each.key}.")), None):
        return change.given_by
    if line := _line(tree, keys):
        return f"{path}, line {line}"
    return "--set" if unknown or not path else str(path)


def _cause(problem: Any) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "tuple_type":
        message = "expected a list, such as [first, second]"
    if problem["type"] not in (UNKNOWN_KEY, "value_error", "missing"):
        message += f" (found {problem['input']!r:.60})."
    key = ".".join(map(str, problem["loc"]))
    return f"{key}: {message}" if key else message


def _line(node: yaml.Node | None, keys: Sequence[str | int]) -> int | None:
    line = None
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            mark, node = next(((k, child) for k, child in node.value if k.value == key), (None, None))
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            mark = node = node.value[key]
        else:
            return None
        line = mark and mark.start_mark.line + 1
    return line
