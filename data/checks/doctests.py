"""Turns the examples in an answer's docstrings into asserts."""

import ast
import re
from collections.abc import Iterator

from .code_blocks import DEFINITIONS, Source, parse_python

# The examples of such code only illustrate, since its results vary.
_VARIES = re.compile(r"\b(?:import|from) (?:random|secrets|uuid|time|datetime|os)\b|# doctest:")


def doctest_asserts(sources: tuple[Source, ...]) -> tuple[Source, ...]:
    """One source for each docstring whose examples can be checked."""
    if not any(">>>" in each.text for each in sources) or any(_VARIES.search(each.text) for each in sources):
        return ()
    nodes = (node for each in sources for node in ast.walk(each.tree) if isinstance(node, DEFINITIONS))
    scripts = ("\n".join(_statements(ast.get_docstring(node) or "")) for node in nodes)
    return tuple(parse_python(script) for script in scripts if "assert " in script)


def _statements(docstring: str) -> Iterator[str]:
    """Up to the first example whose result is not a literal, since later ones may depend on it."""
    from doctest import DocTestParser

    try:
        for example in DocTestParser().get_examples(docstring):
            code = ast.unparse(parse_python(example.source).tree)
            if not example.want:
                yield code
                continue
            wanted = repr(ast.literal_eval(example.want.strip()))
            if "print(" in code:
                return
            # An object may print as the literal without being equal to it.
            check = f"assert (_ := ({code})) == {wanted} or repr(_) == {wanted!r}"
            yield parse_python(check).text
    except (SyntaxError, ValueError, TypeError):
        return
