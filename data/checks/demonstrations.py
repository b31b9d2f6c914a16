"""Leaves out the statements that only show an answer's code at work, or would end the run early."""

import ast
import re
import sys
from collections.abc import Sequence

from .asserts import names_in
from .code_blocks import DEFINITIONS, Source

_SAID_TO_RAISE = re.compile(
    r"# ?(?:-> )?(?i:this )?(?i:will |would |should )?(?:(?i:raises?|throws?) |\w+Error\b)"
)
_USES_PYTEST = re.compile(r"\bpytest\.(?!main\()")
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


def without_demonstrations(sources: Sequence[Source], tests: set[ast.Assert]) -> list[Source]:
    """Line numbers stay as they were."""
    kept: list[Source] = []
    defined: set[str] = set()
    needs_pytest = any(_USES_PYTEST.search(source.text) for source in sources)
    for source in sources:
        lines, body = source.text.split("\n"), list[ast.stmt]()
        for node in source.tree.body:
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            if (
                _only_shows(node, lines[last - 1])
                or (
                    not needs_pytest
                    and lines[first].strip() == "import pytest"
                    and isinstance(node, ast.Import)
                )
                or _imports_own_file(node, defined)
                or _is_idle_main_guard(node, source, tests)
            ) and (isinstance(node, ast.If) or ";" not in lines[first] + lines[last - 1]):
                lines[first:last] = [""] * (last - first)
            else:
                body.append(node)
        defined |= {node.name for node in body if isinstance(node, DEFINITIONS)}
        kept.append(Source("\n".join(lines), ast.Module(body, [])))
    return kept


def _only_shows(node: ast.stmt, last_line: str) -> bool:
    """A call that is said to raise, or `unittest.main()`, whose cases are run anyway."""
    return isinstance(node, ast.Expr | ast.Assert) and bool(
        _SAID_TO_RAISE.search(last_line) or last_line.startswith(("unittest.main(", "pytest.main("))
    )


def _imports_own_file(node: ast.stmt, defined: set[str]) -> bool:
    """Blocks that were meant as several files share one namespace here."""
    return (
        isinstance(node, ast.ImportFrom)
        and (node.module or "").partition(".")[0] not in sys.stdlib_module_names
        and all(alias.name in defined and not alias.asname for alias in node.names)
    )


def _is_idle_main_guard(node: ast.stmt, source: Source, tests: set[ast.Assert]) -> bool:
    """One that tests nothing reads input, parses flags and exits."""
    if not isinstance(node, ast.If) or ast.unparse(node.test) not in _MAIN_GUARDS:
        return False
    testers = {
        each.name
        for each in source.tree.body
        if isinstance(each, ast.FunctionDef) and not tests.isdisjoint(ast.walk(each))
    }
    return tests.isdisjoint(ast.walk(node)) and not names_in(node) & testers
