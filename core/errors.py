"""The one family of errors, and the exit statuses that schedulers rely on."""

from enum import IntEnum


class ExitStatus(IntEnum):
    DONE = 0
    FAILURE = 1
    BAD_INPUT = 2
    REJECTED = 3
    INCONCLUSIVE = 4


class VerdigrisError(Exception):
    """A failure whose message names the place, the cause and the way out."""

    exit_status = ExitStatus.FAILURE


class InputError(VerdigrisError):
    """A file, setting or argument that the user has to change."""

    exit_status = ExitStatus.BAD_INPUT
