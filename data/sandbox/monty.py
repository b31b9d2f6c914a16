"""The portable backend: Monty, an interpreter for part of Python that has no access to the host."""

from ...core.settings.checks import SandboxSettings
from .program import Outcome, Program, SandboxError
from .steps import LONGEST_MESSAGE

# Any other exception may only mean that Monty lacks a module, a method or a piece of syntax.
_OWN_FAULTS = {"AssertionError", "IndexError", "KeyError", "ZeroDivisionError"}


class MontyBackend:
    def __init__(self, settings: SandboxSettings, workers: int) -> None:
        try:
            from pydantic_monty import Monty
        except ImportError as error:
            raise SandboxError("pydantic-monty is not installed") from error
        self._settings = settings
        try:
            pool = Monty(max_processes=workers, request_timeout=settings.patience)
            self._pool = pool.__enter__()
        except (OSError, RuntimeError) as error:
            raise SandboxError(f"Monty did not start: {error}") from error

    def run(self, program: Program) -> Outcome:
        from pydantic_monty import MontyCrashedError, MontyError, OSPolicy, ResourceLimits

        limits = ResourceLimits(
            max_feed_duration_secs=self._settings.seconds,
            max_total_sleep_secs=self._settings.seconds,
            max_memory=self._settings.memory_mb << 20,
        )
        policy = OSPolicy(random_start={"seed": 0})
        try:
            with self._pool.checkout(
                limits=limits, os_policy=policy, assert_message_annotations=False
            ) as session:
                for step in (program.prelude, *program.steps):
                    session.feed_run(step, print_callback=_discard)
                return Outcome("finished", session.feed_run(program.result, print_callback=_discard))
        except MontyCrashedError as error:
            return Outcome("waiting" if error.timed_out else "exited")
        except MontyError as error:
            return _ending(error.exception())
        except (OSError, RuntimeError) as error:
            raise SandboxError(f"Monty failed: {error}") from error

    def close(self) -> None:
        self._pool.__exit__(None, None, None)


def _ending(error: BaseException) -> Outcome:
    name = type(error).__name__
    status = "raised" if name in _OWN_FAULTS else "unsupported"
    # Monty is slower than CPython and counts memory differently, so its limits are no fault of the code.
    if isinstance(error, TimeoutError):
        status = "waiting"
    elif isinstance(error, SystemExit):
        status = "exited"
    return Outcome(status, error=name, message=str(error)[:LONGEST_MESSAGE])


def _discard(stream: str, text: str) -> None:
    """Output is not kept."""
