"""The commented configuration that `verdigris init` writes, made from the settings' own descriptions."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ..core.errors import InputError
from ..core.files import write_text
from ..core.settings.root import Settings
from ..core.settings.section import Section
from ..core.settings.suites import SuiteSettings

_HEADER = "# Verdigris settings. A commented-out key shows its default. Paths start at the working folder.\n"
_FIELDS_EXAMPLE = """\
# fields:
#   law: {penalty: 8}
#   support: {w_e: 0.5, w_c: 0.4, w_k: 0.1, penalty: 2}"""


def write_template(path: Path, base: str | None, logs: Sequence[str], checks: Sequence[str]) -> None:
    if path.exists():
        raise InputError(f"{path}: already exists, and would be lost. Edit it, or choose another with --out.")
    own = {"source": "logs"} | ({"all_prompts": True} if checks else {})
    chosen = {
        "workspace": str(Settings().workspace),
        "model": {"base": base or Settings().model.base},
        "logs": {"paths": list(logs)},
        "suites": [own] if logs else [{"source": "arithmetic"}, {"source": "python_expressions"}],
        "checks": {"custom": list(checks)} if checks else {},
    }
    write_text(path, _HEADER + "\n".join(_lines(Settings, chosen, "")) + "\n")


def _lines(section: type[Section], chosen: dict[str, Any], indent: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if not indent:
            yield ""
        yield f"{indent}# {field.description}"
        if isinstance(field.default, Section):
            yield f"{indent}{name}:"
            yield from _lines(type(field.default), chosen.get(name, {}), indent + "  ")
        elif name == "suites":
            yield "suites:"
            first, *others = chosen[name]
            yield "  -"
            yield from _lines(SuiteSettings, first, "    ")
            yield from (f"  - source: {suite['source']}" for suite in others)
        elif name == "fields":
            yield _FIELDS_EXAMPLE
        else:
            value = json.dumps(to_jsonable_python(chosen.get(name, field.default)), ensure_ascii=False)
            yield f"{indent}{'' if name in chosen else '# '}{name}: {value}"
