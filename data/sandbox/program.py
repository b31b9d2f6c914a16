"""What a sandbox is given, and what it gives back."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ...core.errors import VerdigrisError


class SandboxError(VerdigrisError):
    """The sandbox could not run the code. That says nothing about the code."""


@dataclass(frozen=True)
class Program:
    steps: tuple[str, ...]
    """Python sources, run in order in one namespace."""
    result: str = "None"
    """An expression of plain data, read after the last step."""
    prelude: str = ""
    """Our own code, run before the steps. A backend may compile it once, outside the confinement."""


@dataclass(frozen=True)
class Outcome:
    """`finished` is the only status that shows that every step ran to its end.

    `raised` is the code's own exception, and `exited` an early exit or a crash. `unsupported` is an exception
    that may come from the sandbox: a missing module, or something refused. The rest name the limit reached.
    """

    status: Literal["finished", "raised", "exited", "unsupported", "time", "waiting", "memory", "output"]
    value: Any = None
    error: str = ""
    """The exception's type."""
    message: str = ""
    place: tuple[int, int] | None = None
    """The index of the step, and the line in it, where the exception was raised."""


class Backend(Protocol):
    """`run` may be called from several threads at once."""

    def run(self, program: Program) -> Outcome: ...

    def close(self) -> None: ...
