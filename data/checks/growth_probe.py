"""Counts the steps that an answer's functions take on growing inputs. Sent to the sandbox as source.

A step is one executed line, or one comparison or sum of items: the work inside `sorted`, `in` and `sum`.
"""

import copy
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from types import FrameType, FunctionType
from typing import Any

_BUDGET = 150_000
# Primes just past each power of two: on an even number, work often ends at once. The smallest sizes are
# for code that can reach no others.
_SIZES = (2, 3, 4, 5, 11, 17, 37, 67, 131, 257, 521, 1031)
_TRIALS = 3
_GUESSES: dict[str, Any] = {"list": [1], "sequence": [1], "str": "ab", "int": 1}
_Grow = Callable[[int, random.Random], Any]


class _OverBudget(BaseException):
    pass


class Probe:
    def __init__(self, files: list[str], several_sizes: bool) -> None:
        """Made before the answer runs, to see how its tests call it. `files` hold the answer's code."""
        self._files = files
        self._several_sizes = several_sizes
        self._calls: dict[str, dict[str, Any]] = {}
        self._depth = self._steps = 0
        sys.setprofile(self._record)

        def counted(name: str) -> Callable[[int, Any], Any]:
            def compare(item: int, other: Any) -> Any:
                self._step()
                return getattr(int, name)(item, other)

            return compare

        methods = {
            name: counted(name)
            for name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__radd__")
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
                curves[name] = [self._curve(function, arguments, each) for each in self._growing(arguments)]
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

    def _growing(self, arguments: dict[str, Any]) -> list[dict[str, _Grow]]:
        """Ways to grow the first sequence, or else number; all of them, if the claim names several sizes."""
        sized = [name for name, sample in arguments.items() if isinstance(sample, Sized)]
        names = sized or [name for name, sample in arguments.items() if type(sample) is int]
        names = names if self._several_sizes else names[:1]
        ways = zip(*(self._ways(arguments[name]) for name in names), strict=False)
        return [dict(zip(names, way, strict=True)) for way in ways]

    def _ways(self, sample: Any) -> Iterator[_Grow]:
        """None for graphs, grids and objects, whose rules cannot be guessed."""
        if isinstance(sample, int):
            yield lambda size, _: size
        elif isinstance(sample, str):
            yield lambda size, source: "".join(source.choices(sample or "ab", k=size))
            yield lambda size, _: "".join(chr(0x4E00 + offset) for offset in range(size))
        elif isinstance(sample, list | tuple) and (kinds := set(map(type, sample))) <= {int, float, str}:
            make = str if str in kinds else self._item
            # Distinct, to defeat early exits, and from one range, so that only their number grows.
            yield lambda size, source: list(map(make, source.sample(range(4096, 8192), size)))

    def _curve(
        self, function: Callable[..., Any], arguments: dict[str, Any], growing: dict[str, _Grow]
    ) -> list[tuple[int, int]]:
        def inputs(size: int, source: random.Random) -> dict[str, Any]:
            return copy.deepcopy(arguments) | {name: grow(size, source) for name, grow in growing.items()}

        curve: list[tuple[int, int]] = []
        for size in _SIZES:
            try:
                counts = [self._count(function, inputs(size, random.Random(seed))) for seed in range(_TRIALS)]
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
