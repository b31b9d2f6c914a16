"""Final answers in LaTeX or algebra, compared by math-verify in a process of its own."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from ...core.progress import notice
from ..sandbox.worker import Worker, WorkerError
from .final_answer import LINK, TAIL
from .stance import SENTENCE_END, is_asserted, is_hedged, last_correction

_LONGEST = 500
_START_SECONDS = 120
_MATHS = re.compile(
    r"\$\$([^$]{1,500})\$\$|\$([^$\n]{1,500})\$|\\\((.{1,500}?)\\\)|\\\[(.{1,500}?)\\\]", re.DOTALL
)
_LINK = re.compile(LINK)
_WORD = re.compile(r"(?<![\\A-Za-z])(?!(?:sqrt|sin|cos|tan|log|exp)\b)[A-Za-z]{3,}")
_OR = re.compile(r"[ ,]*(?:or|and|,)[a-z ]{0,12}")


def looks_symbolic(reference: str) -> bool:
    if re.search(r"\\(?!text)[A-Za-z]", reference):
        return True
    return bool(
        re.search(r"[\^=]|[\w)] ?[-+*/] ?[\w(]|\d[a-z(]|^[\[(]|\w\(", reference)
    ) and not _WORD.search(reference)


def boxed_in(text: str) -> list[str]:
    contents: list[str] = []
    for box in re.finditer(r"\\boxed\{", text):
        depth = 1
        for brace in re.finditer(r"[{}]", text[box.end() : box.end() + _LONGEST]):
            if (depth := depth + (1 if brace[0] == "{" else -1)) == 0:
                contents.append(text[box.end() : box.end() + brace.start()].strip())
                break
    return contents


def final_expressions(text: str) -> list[str]:
    """The expression that an answer ends on, or several if it offers several."""
    text = text[-TAIL:].strip()
    if boxes := boxed_in(text[last_correction(text) :]) or boxed_in(text):
        return list(dict.fromkeys(boxes))
    spans = [span for span in _MATHS.finditer(text) if is_asserted(text, *span.span())]
    if spans:
        hedged = len(spans) > 1 and (
            is_hedged(text, spans[-1].start()) or _OR.fullmatch(text, spans[-2].end(), spans[-1].start())
        )
        return [span[span.lastindex or 0].strip() for span in spans[-2 if hedged else -1 :]]
    sentence = SENTENCE_END.split(text)[-1].rstrip(".")
    start = max((link.end() for link in _LINK.finditer(sentence)), default=0)
    expression = sentence[start:].strip("`* ")
    readable = expression and not _WORD.search(expression) and not re.fullmatch(r"[A-Za-z ]{2,}", expression)
    return expression.split(" or ") if readable and is_asserted(sentence, start, len(sentence)) else []


class Algebra:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._worker = Worker([sys.executable, "-P", str(Path(__file__).with_name("symbolic_worker.py"))])
        self._started = self._broken = False

    def equal(self, reference: str, expression: str) -> bool | None:
        """None if either cannot be read, or the comparison takes too long."""
        if max(len(reference), len(expression)) > _LONGEST or not self._start():
            return None
        with suppress(WorkerError):
            return self._worker.ask([_as_latex(reference), _as_latex(expression)], self._seconds)
        self._started = False
        return None

    def _start(self) -> bool:
        """Importing sympy takes seconds, which must not count against the first answer."""
        if not self._started and not self._broken:
            try:
                self._started = self._worker.ask(["x + x", "2x"], _START_SECONDS)
            except WorkerError as error:
                self._broken = True
                notice(
                    f"math-verify did not start ({error}), so algebra gets the verdict unknown. Reinstall it."
                )
        return self._started

    def close(self) -> None:
        self._worker.close()
        self._started = False


def _as_latex(expression: str) -> str:
    expression = expression.replace("**", "^").replace("\u03c0", "\\pi ").replace("\u221a", "sqrt")
    expression = re.sub(r"(?<!\\)sqrt(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", expression)
    return re.sub(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)\b", r"\\\1", expression)
