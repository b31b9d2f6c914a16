"""Picks out the Python that an answer puts forward as its own."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass, replace

from .markdown import Block, Document, parse_markdown

_MOST_BLOCKS = 100
_PYTHON = {"python", "python3", "py", "py3"}
_LOOKS_LIKE_PYTHON = re.compile(
    r"^(?:(?:async )?def \w+\(|assert |from [\w.]+ import |class \w+.*:$)", re.MULTILINE
)
_COUNTEREXAMPLE = re.compile(
    r"\b(?:wrong|buggy|broken|incorrect|original|faulty|bad|mistake|don't|do not|avoid|fails|raises)\b",
    re.IGNORECASE,
)
_REPAIR = re.compile(r"\b(?:fix|fixed|corrected|correct version|instead)\b", re.IGNORECASE)
_INTERACTIVE = re.compile(r"^[!%][a-z].*|^>>> (?s:.*)", re.MULTILINE)
_HEADER = re.compile(r".*:|def [^:]*\(.*\)(?: ->[^:]*)?")
_SKETCH = re.compile(r"(?<![\w'\"])<[A-Za-z][\w -]{0,40}>|, \.\.\. \w|\A\s*(?:elif|else|except|finally)\b")
_DEFINED = re.compile(r"^(?:(?:async )?def|class) (\w+)", re.MULTILINE)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True, slots=True)
class Source:
    text: str
    tree: ast.Module


@dataclass(frozen=True, slots=True)
class AnswerCode:
    given: tuple[Source, ...]
    """Imports and definitions from the question, which an answer need not repeat."""
    own: tuple[Source, ...]


def parse_python(text: str) -> Source:
    """Raises SyntaxError, or RecursionError where the nesting is too deep to tell."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return Source(text, ast.parse(text))
        except ValueError as error:
            raise SyntaxError(str(error)) from error
        except MemoryError as error:
            raise RecursionError from error


def _parsed(text: str) -> Source | None:
    try:
        return parse_python(text)
    except (SyntaxError, RecursionError):
        return None


def python_blocks(document: Document) -> list[Block]:
    return [
        block
        for block in document.blocks
        if (block.language in _PYTHON or (not block.language and _LOOKS_LIKE_PYTHON.search(block.code)))
        and not block.code.lstrip().startswith((">>>", "$ ", "pip ", "%", "Traceback"))
        and block.code.strip()
    ]


def answer_code(document: Document, question: str, has_tests: bool) -> AnswerCode | None:
    """None if there is none. Raises as `parse_python` does; RecursionError also for too many blocks."""
    blocks = python_blocks(document)
    if len(blocks) > _MOST_BLOCKS:
        raise RecursionError
    if not blocks and not has_tests and not _LOOKS_LIKE_PYTHON.match(document.prose.lstrip()):
        return None
    stubs = [block.code for block in python_blocks(parse_markdown(question))]
    if not stubs and _LOOKS_LIKE_PYTHON.search(question):
        stubs = [question]
    if blocks:
        whole = [block for block in map(_without_interactive_lines, blocks) if not _is_sketch(block)]
        if not whole and not has_tests:
            return None
        texts = _put_forward(whole or blocks, question)
    else:
        # Where code was asked for, it may come bare or in a fence that names no language.
        texts = [block.code for block in document.blocks if not block.language][:1] or [document.prose]
    if stubs and (completed := _completion(stubs[-1], texts[0])):
        return AnswerCode((), (completed, *(parse_python(textwrap.dedent(text)) for text in texts[1:])))
    if blocks:
        own = [parse_python(textwrap.dedent(text)) for text in _without_usage(texts)]
    elif (bare := _parsed(textwrap.dedent(texts[0]))) and not _only_expressions(bare):
        own = [bare]
    else:
        return None
    given = [_declarations(source, own) for source in map(_parsed, stubs) if source]
    return AnswerCode(tuple(given), tuple(own))


def _without_interactive_lines(block: Block) -> Block:
    if _INTERACTIVE.search(block.code) and not _parsed(block.code):
        return replace(block, code=_INTERACTIVE.sub("", block.code))
    return block


def _is_sketch(block: Block) -> bool:
    """Code that explains and was never meant to run: a template, one branch, a bare header or Python 2."""
    code = textwrap.dedent(block.code)
    statements = [line for line in code.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    bare_header = len(statements) == 1 and _HEADER.fullmatch(statements[0].strip())
    return bool(bare_header or _SKETCH.search(code) or "Python 2" in block.introduction) and not _parsed(code)


def _completion(stub: str, body: str) -> Source | None:
    """The question's last function, finished by an answer that is only its body."""
    first = next((line for line in body.splitlines() if line.strip()), "")
    if not first.startswith((" ", "\t")):
        return None
    alone = _parsed(textwrap.dedent(body))
    if (
        alone
        and first.lstrip().startswith("def ")
        and f"def {getattr(alone.tree.body[0], 'name', '')}(" in stub
    ):
        return None
    return _parsed(f"{stub.rstrip()}\n{body}")


def _put_forward(blocks: list[Block], question: str) -> list[str]:
    """Without the code that an answer only quotes: the question's, its own again, or what not to do."""
    kept: list[str] = []
    seen = " ".join(question.split())
    for block in blocks:
        words = " ".join(block.code.split())
        warned_of = _COUNTEREXAMPLE.search(block.introduction) and not _REPAIR.search(block.introduction)
        if words not in seen and (not warned_of or _is_relied_on(block, blocks)):
            if _REPAIR.search(block.introduction):
                names = set(_DEFINED.findall(block.code))
                kept = [code for code in kept if not set() < set(_DEFINED.findall(code)) <= names]
            kept.append(block.code)
            seen += "\n" + words
    if kept:
        return kept
    # Returning the question's code unchanged is an answer to it; pointing at its fault is not.
    return [blocks[-1].code] if _parsed(blocks[-1].code) or not _COUNTEREXAMPLE.search(question) else [""]


def _is_relied_on(block: Block, blocks: list[Block]) -> bool:
    """Words like "raises on bad input" may introduce the solution. They do if others need its names."""
    others = "\n".join(other.code for other in blocks if other is not block)
    names = set(_DEFINED.findall(block.code)) - set(_DEFINED.findall(others))
    return not names.isdisjoint(re.findall(r"\b(\w+)\(", others))


def _only_expressions(source: Source) -> bool:
    return all(isinstance(node, ast.Expr) for node in source.tree.body)


def _without_usage(texts: list[str]) -> list[str]:
    """Closing examples of use often hold placeholders, or names from the reader's own project."""
    needed = [index for index, text in enumerate(texts) if "assert" in text or _DEFINED.search(text)]
    return texts[: needed[-1] + 1] if needed else texts


def _declarations(stub: Source, own: list[Source]) -> Source:
    """The stub's imports, and the definitions that the answer does not replace."""
    replaced = {node.name for source in own for node in source.tree.body if isinstance(node, DEFINITIONS)}
    kept: list[ast.stmt] = [
        node
        for node in stub.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        or (isinstance(node, DEFINITIONS) and node.name not in replaced)
    ]
    tree = ast.Module(kept, [])
    return Source(ast.unparse(tree), tree)
