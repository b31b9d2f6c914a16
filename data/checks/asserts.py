"""Rewrites asserts so that a failure shows its values, and so that those which really ran are counted."""

import ast
from collections.abc import Iterator, Sequence

from .code_blocks import DEFINITIONS, Source
from .verdicts import excerpt

TALLY = "_verdigris_tally"
"""Counts, in the sandbox, the asserts that held for `own` and for `task`, and those that `failed`."""

# Plain enough for every backend. An object that equals everything is a known way to pass any test.
HELPERS = f"""
{TALLY} = {{"own": 0, "task": 0, "other": 0, "failed": 0}}
def _verdigris_holds(owner, text, holds, detail=""):
    if not holds:
        if owner != "other":
            {TALLY}["failed"] += 1
        raise AssertionError("`" + text + "` fails" + detail)
    {TALLY}[owner] += 1
    return True
def _verdigris_equal(owner, text, left, right):
    if not left == right:
        return _verdigris_holds(owner, text, False, ": the left side is " + repr(left)[:150])
    for side in (left, right):
        if type(side) not in (bool, int, float, str, list, tuple, dict, set):
            try:
                anything = (side == "verdigris") is True and (side == "rust") is True
            except Exception:
                anything = False
            if anything:
                return _verdigris_holds(owner, text, False, ": it compares an object that equals anything")
    return _verdigris_holds(owner, text, True)
"""
_RUN_TEST_CASE = """
import unittest as _unittest
_outcome = _unittest.TestResult()
_unittest.defaultTestLoader.loadTestsFromTestCase({name}).run(_outcome)
for _case, _trace in _outcome.failures + _outcome.errors:
    _last = [line for line in _trace.splitlines() if line[:1].isalpha()][1]
    if _last.startswith(("ModuleNotFound", "Import", "Permission", "FileNotFound", "OS", "EOF")):
        raise OSError(_last)
    _verdigris_holds("{owner}", _case.id().partition(".")[2], False, ": " + _last)
{tally}["{owner}"] += _outcome.testsRun - len(_outcome.skipped)
"""


def _takes_nothing(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and not (
        node.args.args or node.args.kwonlyargs or node.args.posonlyargs
    )


def _is_test(node: ast.AST) -> bool:
    """A test class or method in pytest's style, which needs no fixture."""
    if isinstance(node, ast.ClassDef):
        prepared = any(getattr(each, "name", "").startswith(("setup", "__init__")) for each in node.body)
        plain = not (node.bases or prepared or any(getattr(each, "decorator_list", ()) for each in node.body))
        return node.name.startswith("Test") and plain
    return (
        isinstance(node, ast.FunctionDef)
        and node.name.startswith("test")
        and ast.unparse(node.args) == "self"
    )


def _statements(nodes: Sequence[ast.AST], in_solution: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    """Each statement, and whether it is inside a function that takes arguments, as a precondition is."""
    for node in nodes:
        yield node, in_solution
        inside = in_solution or (
            isinstance(node, DEFINITIONS) and not (_takes_nothing(node) or _is_test(node))
        )
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(node, part, ()), inside)


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def own_tests(sources: Sequence[Source]) -> set[ast.Assert]:
    """The asserts that try out something which the answer defined. `assert True` tests nothing."""
    if not any("assert" in source.text for source in sources):
        return set()
    body = [node for source in sources for node in source.tree.body]
    defined = {node.name for node in body if isinstance(node, DEFINITIONS)}
    tried = set(defined)
    tests: set[ast.Assert] = set()
    for node, in_solution in _statements(body):
        if in_solution:
            continue
        if isinstance(node, ast.Assert):
            if names_in(node.test) & tried and not _is_vacuous(node.test, defined):
                tests.add(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr):
            # A result, or a list changed in place, carries the answer's work to a later assert.
            names = names_in(node)
            if names & tried or isinstance(node.value, ast.Lambda):
                tried |= names
        elif isinstance(node, ast.For) and names_in(node.iter) & tried:
            tried |= names_in(node.target)
    return tests


def _is_vacuous(test: ast.expr, defined: set[str]) -> bool:
    match test:
        case ast.Compare(left=left, comparators=[right]):
            return ast.dump(left) == ast.dump(right)
        case ast.BoolOp(op=ast.Or(), values=values):
            return any(isinstance(value, ast.Constant) and value.value for value in values)
        case ast.Call(func=ast.Name(id="callable")) | ast.Tuple():
            return True
        case _:
            return isinstance(test, ast.Name) and test.id in defined


def instrument(source: Source, tests: set[ast.Assert] | None) -> str:
    """`tests` are the answer's own; with None, every assert is the task's. Line numbers stay as they were."""
    asserts = [node for node, _ in _statements(source.tree.body) if isinstance(node, ast.Assert)]
    if not asserts:
        return source.text
    # The parser counts columns in bytes.
    code = source.text.encode()
    line_starts = [0]
    for line in code.split(b"\n"):
        line_starts.append(line_starts[-1] + len(line) + 1)

    def span(node: ast.expr | ast.stmt) -> slice:
        end = line_starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        return slice(line_starts[node.lineno - 1] + node.col_offset, end)

    pieces: list[str] = []
    position = 0
    for node in sorted(asserts, key=lambda each: (each.lineno, each.col_offset)):
        owner = "task" if tests is None else "own" if node in tests else "other"
        match node.test:
            case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
                helper, parts = "_verdigris_equal", [left, right]
            case _:
                helper, parts = "_verdigris_holds", [node.test]
        whole = span(node)
        label = excerpt("assert " + code[span(node.test)].decode(), 200)
        arguments = ", ".join(f"({code[span(part)].decode()})" for part in parts)
        padding = "\n" * (code[whole].count(b"\n") - arguments.count("\n"))
        pieces += [
            code[position : whole.start].decode(),
            f"{helper}({owner!r}, {label!r}, {arguments}{padding})",
        ]
        position = whole.stop
    return "".join(pieces) + code[position:].decode()


def calls_to_tests(source: Source, owner: str) -> str:
    """Code that runs the test functions and unittest cases which `source` defines and never runs itself."""
    calls: list[str] = []
    for node in source.tree.body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test") and _takes_nothing(node):
            if not node.decorator_list and source.text.count(f"{node.name}()") == 1:
                calls.append(f"{node.name}()")
        elif isinstance(node, ast.ClassDef) and _is_test(node):
            methods = [each for each in node.body if isinstance(each, ast.FunctionDef) and _is_test(each)]
            calls += [f"{node.name}().{method.name}()" for method in methods]
        elif isinstance(node, ast.ClassDef) and any(
            ast.unparse(base).endswith("TestCase") for base in node.bases
        ):
            calls.append(_RUN_TEST_CASE.format(name=node.name, owner=owner, tally=TALLY))
    return "\n".join(calls)


def can_fail(tests: Sequence[Source]) -> bool:
    """Whether a task's tests demand what they state. `f(1) == 2` and `print(f(1))` let wrong results pass."""
    statements = [statement for test in tests for statement in test.tree.body]
    if any(isinstance(each, ast.Expr) and isinstance(each.value, ast.Compare) for each in statements):
        return False
    nodes = (node for statement in statements if not _prints(statement) for node in ast.walk(statement))
    return any(isinstance(node, ast.Assert | ast.Raise | ast.Call) for node in nodes)


def _prints(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"))):
            return True
        case _:
            return False
