"""Python, the libraries and the extras, against what the package declares. None of them is imported."""

import platform
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, metadata, requires, version

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ...core.formats import release
from .findings import Check, Note

_SHOWN = ("torch", "transformers", "peft", "mlflow")
_PURPOSES = {"awq": "make AWQ checkpoints", "postgres": "keep the state in PostgreSQL"}


def check_python() -> Check:
    found, wanted = platform.python_version(), SpecifierSet(metadata("verdigris")["Requires-Python"] or "")
    if wanted.contains(found, prereleases=True):
        yield Note("ok", f"{found} on {platform.system()} {platform.machine()}, with Verdigris {release()}.")
    else:
        yield Note("broken", f"{found} is not {wanted}. Install Verdigris on a Python that is.")


def check_libraries() -> Check:
    needed = _declared("")
    if faults := list(_faults(needed)):
        yield from (Note("broken", fault) for fault in faults)
    else:
        shown = ", ".join(f"{name} {version(name)}" for name in _SHOWN)
        yield Note("ok", f"All {len(needed)} are within the declared ranges: {shown} and the rest.")


def check_extra(extra: str, *, wanted: bool) -> Check:
    """The cycle goes on without one, or else the check of what needs it is broken."""
    if faults := list(_faults(_declared(extra) - _declared(""))):
        yield Note("warning" if wanted else "ok", f"Needed only to {_PURPOSES[extra]}: {' '.join(faults)}")
    else:
        yield Note("ok", f"Installed, so Verdigris can {_PURPOSES[extra]}.")


def _declared(extra: str) -> set[Requirement]:
    listed = map(Requirement, requires("verdigris") or ())
    return {each for each in listed if not each.marker or each.marker.evaluate({"extra": extra})}


def _faults(needed: set[Requirement]) -> Iterator[str]:
    for each in sorted(needed, key=str):
        extras = f"[{','.join(sorted(each.extras))}]" if each.extras else ""
        way_out = f"Run `pip install '{each.name}{extras}{each.specifier}'`."
        try:
            found = version(each.name)
        except PackageNotFoundError:
            yield f"{each.name} is not installed. {way_out}"
            continue
        if not each.specifier.contains(found, prereleases=True):
            yield f"{each.name} {found} is outside the declared range. {way_out}"
