"""A user's own checks: functions from an Interaction to a Verdict, True, False or None."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from ...core.errors import InputError
from ...core.hashing import digest, path_digest
from ...core.records import Interaction, Verdict
from ...core.settings.section import suggestion
from .verdicts import contradiction, passed


class CustomCheck:
    def __init__(self, address: str) -> None:
        self._place = f'checks.custom, "{address}"'
        source, _, self._name = address.rpartition(":")
        if not source or not self._name.isidentifier():
            raise InputError(f"{self._place}: write it as file.py:function or package.module:function.")
        try:
            module = _load(source)
        except Exception as error:
            raise InputError(f"{self._place}: cannot load it ({type(error).__name__}: {error}).") from error
        functions = {name: value for name, value in vars(module).items() if callable(value)}
        if self._name not in functions:
            raise InputError(f"{self._place}: there is no such function. {suggestion(self._name, functions)}")
        self._function = functions[self._name]
        # The function may have been imported into that module from another.
        home = sys.modules.get(getattr(self._function, "__module__", ""), module)
        files = [getattr(each, "__file__", None) for each in (module, home)]
        self.fingerprint = digest(self._name, [path_digest(Path(file)) for file in files if file])

    def __call__(self, interaction: Interaction) -> Verdict | None:
        try:
            result = self._function(interaction)
        except Exception as error:
            raise InputError(
                f"{self._place}: raised {type(error).__name__} ({error}) on "
                f"{interaction.origin or interaction.id}. Return None for answers that it cannot judge."
            ) from error
        if result is None or isinstance(result, Verdict):
            return result
        if result is True:
            return passed(self._name, f"The check {self._name} accepts the answer.")
        if result is False:
            return contradiction(self._name, 1.0, f"The check {self._name} rejects the answer.")
        raise InputError(
            f"{self._place}: returned {type(result).__name__}. Return a Verdict, True, False or None."
        )


def _load(source: str) -> ModuleType:
    if not source.endswith(".py"):
        return importlib.import_module(source)
    path = Path(source).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"verdigris_check_{digest(str(path))[:12]}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through the loader, whose cached bytecode can outlive a quick edit and so belie the fingerprint.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
