"""Counts the steps that an answer's functions take on growing inputs. Sent to the sandbox as source.

A step is one executed line, or one comparison of two items: which counts the work inside `sorted` and `in`.
"""

import copy
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FrameType, FunctionType
from typing import Any

_BUDGET = 150_000
# Primes, each about twice the last: with even sizes, work on a number often ends at once.
_SIZES = (2, 3, 7, 13, 31, 61, 127, 251, 509, 1021)
_TRIALS = 3
_GUESSES: dict[str, Any] = {"list": [1], "sequence": [1], "str": "ab", "int": 1}
_Grow = Callable[[int, random.Random], Any]


class _OverBudget(BaseException):
    pass


class Probe:
    def __init__(self, files: list[str]) -> None:
        """Made before the answer runs, to see how its tests call it. `files` hold the answer's code."""
        self._files = files
        self._calls: dict[str, dict[str, Any]] = {}
        self._depth = self._steps = 0
        sys.setprofile(self._record)

        def counted(name: str) -> Callable[[int, Any], Any]:
            def compare(item: int, other: Any) -> Any:
                self._step()
                return getattr(int, name)(item, other)

            return compare

        methods = {
            name: counted(name) for name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
        }
        self._item = type("int", (int,), {**methods, "__hash__": int.__hash__})

    def _record(self, frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if code.co_filename not in self._files or not code.co_argcount or code.co_name.startswith("<"):
            return
        if event == "call" and not self._depth and code.co_qualname not in self._calls:
            with suppress(Exception):
                names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                self._calls[code.co_qualname] = copy.deepcopy({name: frame.f_locals[name] for name in names})
        self._depth += (event == "call") - (event == "return")

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _BUDGET:
            raise _OverBudget

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            self._step()
        return self._trace if frame.f_code.co_filename in self._files else None

    def measure(self, namespace: dict[str, Any]) -> dict[str, list[list[tuple[int, int]]]]:
        """For each function that is called from outside, a curve of (size, steps) for each kind of input."""
        sys.setprofile(None)
        curves: dict[str, list[list[tuple[int, int]]]] = {}
        for name, arguments in list((self._calls or self._guessed_calls(namespace)).items())[:4]:
            owner, _, method = name.partition(".")
            function = getattr(namespace.get(owner), method, None) if method else namespace.get(owner)
            if function is not None and method != "__init__":
                growing = self._growing(arguments)
                curves[name] = [self._curve(function, arguments, *each) for each in growing]
        return curves

    def _guessed_calls(self, namespace: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """With no test to learn from, annotations tell what a function takes."""
        calls: dict[str, dict[str, Any]] = {}
        for name, function in list(namespace.items()):
            if isinstance(function, FunctionType) and function.__code__.co_filename in self._files:
                calls[name] = {
                    parameter.name: _guess(parameter)
                    for parameter in inspect.signature(function).parameters.values()
                    if parameter.default is parameter.empty
                }
        return calls

    def _growing(self, arguments: dict[str, Any]) -> Iterator[tuple[str, _Grow]]:
        """Ways to grow the first sequence, or else the first number. Graphs and grids cannot be made up."""
        for name, sample in arguments.items():
            if isinstance(sample, str):
                yield (
                    name,
                    lambda size, source, letters=sample or "ab": "".join(source.choices(letters, k=size)),
                )
                yield name, lambda size, _: "".join(chr(0x4E00 + offset) for offset in range(size))
                return
            if isinstance(sample, list | tuple) and all(type(item) in (int, float) for item in sample):
                # Distinct, to defeat early exits, and from one range, so that only their number grows.
                yield name, lambda size, source: list(map(self._item, source.sample(range(4096, 8192), size)))
                return
            if isinstance(sample, list | tuple) and all(isinstance(item, str) for item in sample):
                yield name, lambda size, source: list(map(str, source.sample(range(4096, 8192), size)))
                return
            if isinstance(sample, list | tuple | dict | set):
                return
        for name in [name for name, sample in arguments.items() if type(sample) is int][:1]:
            yield name, lambda size, _: size

    def _curve(
        self, function: Callable[..., Any], arguments: dict[str, Any], name: str, grow: _Grow
    ) -> list[tuple[int, int]]:
        curve: list[tuple[int, int]] = []
        for size in _SIZES:
            try:
                counts = [
                    self._count(function, copy.deepcopy(arguments) | {name: grow(size, random.Random(trial))})
                    for trial in range(_TRIALS)
                ]
            except _OverBudget:
                break
            except Exception:
                continue  # Not an input that this function takes.
            curve.append((size, max(counts)))
        return curve

    def _count(self, function: Callable[..., Any], arguments: dict[str, Any]) -> int:
        if forget := getattr(function, "cache_clear", None):
            forget()
        self._steps = 0
        sys.settrace(self._trace)
        try:
            if inspect.isgenerator(result := function(**arguments)):
                for _ in result:
                    self._step()
        finally:
            sys.settrace(None)
        return self._steps


def _guess(parameter: inspect.Parameter) -> Any:
    annotation = str(parameter.annotation).lower() if parameter.annotation is not parameter.empty else ""
    named = "int" if parameter.name in ("n", "k", "target", "num") else "list"
    return next((guess for kind, guess in _GUESSES.items() if kind in annotation), _GUESSES[named])
