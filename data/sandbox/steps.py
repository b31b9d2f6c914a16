"""Runs a program's steps inside the confined process, and describes how they ended."""

import errno
import sys
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

LONGEST_MESSAGE = 400
_STEP_FILE = "<step "


def step_file(index: int) -> str:
    return f"{_STEP_FILE}{index}>"


@lru_cache(maxsize=8)
def compiled(prelude: str) -> CodeType:
    return compile(prelude, "<prelude>", "exec")


def run_steps(prelude: CodeType, steps: list[str], result: str) -> dict[str, Any]:
    # A real module: dataclasses, pickle and unittest look their classes up in it.
    module = sys.modules["__main__"] = ModuleType("__main__")
    namespace = vars(module)
    try:
        # Compiled first, so that one step cannot change what a later one means.
        codes = [compile(source, step_file(index), "exec") for index, source in enumerate(steps)]
        last, run = compile(result, "<result>", "eval"), eval
        for code in (prelude, *codes):
            run(code, namespace)
        return {"status": "finished", "value": run(last, namespace)}
    except BaseException as error:
        return {
            "status": _status(error),
            "error": type(error).__name__,
            "message": str(error)[:LONGEST_MESSAGE],
            "place": _place(error),
        }


def _status(error: BaseException) -> str:
    if isinstance(error, SystemExit | KeyboardInterrupt):
        return "exited"
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, OSError) and error.errno == errno.EFBIG:
        return "output"
    # The code may well work where it has packages, files, a network and someone at the keyboard.
    cause: BaseException | None = error
    for _ in range(8):
        if isinstance(cause, ImportError | OSError | EOFError) or "can't start new thread" in str(cause):
            return "unsupported"
        cause = cause and (cause.__cause__ or cause.__context__)
    return "raised"


def _place(error: BaseException) -> tuple[int, int] | None:
    place, frames = None, error.__traceback__
    while frames:
        file = frames.tb_frame.f_code.co_filename
        if file.startswith(_STEP_FILE):
            place = int(file[len(_STEP_FILE) : -1]), frames.tb_lineno
        frames = frames.tb_next
    return place
