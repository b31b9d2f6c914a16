"""Reading a configuration file, with errors that give the line."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ..errors import InputError
from .root import Settings
from .section import UNKNOWN_KEY

DEFAULT_FILE = Path("verdigris.yaml")


def load_settings(
    path: Path | None, overrides: Sequence[str] = (), flags: Mapping[str, object] | None = None
) -> Settings:
    """With no path, `verdigris.yaml` if there is one, else the defaults.

    An override is text, such as `train.epochs=3`. A flag has such a key and a value, and comes last.
    """
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    given, tree = _read(path) if path else ({}, None)
    for override in overrides:
        key, _, text = override.partition("=")
        try:
            (value,) = yaml.safe_load_all(text)
        except (ValueError, yaml.YAMLError) as error:
            raise InputError(
                f"--set {override}: expected a key and a value, such as train.epochs=3."
            ) from error
        _put(given, key, value)
    for key, value in (flags or {}).items():
        _put(given, key, value)
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem, path, tree) for problem in error.errors())) from error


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
    seen: set[str] = set()
    for key, child in (
        node.value if isinstance(node, yaml.MappingNode) else ((None, item) for item in node.value)
    ):
        if key is not None:
            if key.value in seen:
                raise InputError(
                    f'{path}, line {key.start_mark.line + 1}: "{key.value}" appears twice. Merge them.'
                )
            seen.add(key.value)
        _refuse_repeated_keys(child, path, visited)


def _put(given: Any, key: str, value: object) -> None:
    *parents, last = (int(part) if part.isdigit() else part for part in key.split("."))
    try:
        for part in parents:
            if isinstance(given, dict) and given.get(part) is None:
                given[part] = {}
            given = given[part]
        given[last] = value
    except (LookupError, TypeError) as error:
        raise InputError(f"--set {key}: the settings have no such place.") from error


def _explain(problem: Any, path: Path | None, node: yaml.Node | None) -> str:
    unknown = [problem["ctx"]["key"]] if problem["type"] == UNKNOWN_KEY else []
    line = _line(node, [*problem["loc"], *unknown])
    place = f"{path}, line {line}" if line else "--set" if unknown or not path else str(path)
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "tuple_type":
        message = "expected a list, such as [first, second]"
    if problem["type"] not in (UNKNOWN_KEY, "value_error", "missing"):
        message += f" (found {problem['input']!r:.60})."
    key = ".".join(map(str, problem["loc"]))
    return f"{place}: {key}: {message}" if key else f"{place}: {message}"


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
