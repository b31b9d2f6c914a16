"""Checks an answer's Python: its syntax, its own asserts, the task's tests and its claimed complexity."""

import ast
from dataclasses import dataclass, replace

from ...core.records import Verdict
from ..sandbox.program import Outcome, Program, SandboxError
from ..sandbox.sandbox import Sandbox
from .asserts import HELPERS, TALLY, calls_to_tests, can_fail, instrument, own_tests
from .code_blocks import DEFINITIONS, AnswerCode, Source, answer_code, parse_python
from .complexity_claims import Claim, time_claim
from .demonstrations import without_demonstrations
from .doctests import doctest_asserts
from .growth import check_growth
from .markdown import Document
from .values import same_value, sole_value, values_in
from .verdicts import contradiction, excerpt, passed, unknown

_UNDECIDED = {
    "exited": "it exited or crashed before its tests had ended",
    "waiting": "it was still waiting at the time limit",
    "output": "it wrote more than the sandbox allows",
    "unsupported": "it needs something that the sandbox lacks",
}
_KEEP_PRINTED = f"""
def print(*values, sep=" ", end="\\n", file=None, flush=False):
    line = (" " if sep is None else sep).join([str(value) for value in values]) + (end or "")
    {TALLY}["printed"] = ({TALLY}.get("printed", "") + line)[-2000:]
"""


@dataclass(frozen=True)
class CodeJob:
    """Everything that the sandbox work needs, so that it can run on another thread."""

    steps: tuple[str, ...]
    originals: tuple[str, ...]
    """Each step as it was written, for evidence; empty for steps of ours."""
    answer_steps: range
    has_task_tests: bool
    expects_task_asserts: bool
    has_own_tests: bool
    own_tests_confirm: bool
    defines_only_tests: bool
    claim: Claim | None
    result: str | None
    """What the prose rightly gives as the result, and the code has to bear out."""


def plan_code(
    document: Document,
    question: str,
    tests: tuple[str, ...],
    evaluation: bool,
    complexity: bool,
    result: str | None,
) -> CodeJob | Verdict | None:
    """A job for the sandbox, or the verdict where reading the code is enough."""
    try:
        code = answer_code(document, question, bool(tests))
    except SyntaxError as error:
        line = f" in `{excerpt(error.text)}`" if error.text and error.text.strip() else ""
        return contradiction("syntax", 1.0, f"The code has a syntax error{line}: {excerpt(error.msg)}.")
    except RecursionError:
        return unknown("syntax", "The code is nested too deeply, or in too many blocks, to be read.")
    if code is None:
        return (
            unknown("no_answer", "The task has tests, but the answer holds no Python code.")
            if tests
            else None
        )
    # Comments and docstrings make claims too.
    lines = (line for source in code.own for line in source.text.split("\n"))
    notes = [line.rpartition("#")[2] for line in lines if "O(" in line]
    claim = time_claim("\n".join([document.prose, *notes])) if complexity else None
    if not _is_own_program(code, question):
        result = None
    try:
        parsed = list(map(parse_python, tests))
        if not tests:
            code = replace(code, own=code.own + doctest_asserts(code.own))
        elif not can_fail(parsed):
            return unknown("tests", "A test of the task demands nothing. Write each as `assert f(1) == 2`.")
        job = _job(code, parsed, claim, evaluation, result)
    except (SyntaxError, RecursionError) as error:
        return unknown("tests", f"The task's tests are not Python that can be read: {excerpt(str(error))}.")
    return job if job.has_task_tests or job.has_own_tests or claim or result else None


def _is_own_program(code: AnswerCode, question: str) -> bool:
    """More than a quotation of the question, or a value set as code."""
    asked = " ".join(question.split())
    return any(
        ("def " in source.text or "print(" in source.text) and " ".join(source.text.split()) not in asked
        for source in code.own
    )


def _job(
    code: AnswerCode, tests: list[Source], claim: Claim | None, evaluation: bool, result: str | None
) -> CodeJob:
    own = own_tests(code.own)
    sources = without_demonstrations(code.own, own)
    steps = [(_KEEP_PRINTED, "")] if result else []
    steps += [(source.text, source.text) for source in code.given]
    answer_steps = range(len(steps), len(steps) + len(sources))
    steps += [(instrument(source, own), source.text) for source in sources]
    own_calls = [calls for source in sources if (calls := calls_to_tests(source, "own"))]
    steps += [(calls, "") for calls in own_calls]
    first_test = len(steps)
    for test in tests:
        steps.append((instrument(test, None), test.text))
        if calls := calls_to_tests(test, "task"):
            steps.append((calls, ""))
    # An assert that confirms nothing can still fail.
    asserts = any(isinstance(node, ast.Assert) for source in sources for node in source.tree.body)
    defined = [node.name for source in sources for node in source.tree.body if isinstance(node, DEFINITIONS)]
    return CodeJob(
        steps=tuple(step for step, _ in steps),
        originals=tuple(original for _, original in steps),
        answer_steps=answer_steps,
        has_task_tests=bool(tests),
        expects_task_asserts=any(step != original for step, original in steps[first_test:]),
        has_own_tests=bool(own or own_calls or asserts),
        own_tests_confirm=not evaluation,
        defines_only_tests=all(name.lower().startswith("test") for name in defined),
        claim=claim,
        result=result,
    )


def run_code(job: CodeJob, sandbox: Sandbox) -> Verdict:
    try:
        outcome = sandbox.run(Program(job.steps, TALLY, HELPERS))
        if outcome.status != "finished":
            return _unfinished(job, outcome)
        if job.claim and (fault := check_growth(job.claim, job.steps, job.answer_steps, sandbox)):
            return fault
    except SandboxError as error:
        return unknown("sandbox", f"The code was not run ({error}).")
    return _finished(job, outcome.value)


def _finished(job: CodeJob, tally: object) -> Verdict:
    if not isinstance(tally, dict) or tally.get("failed") != 0:
        return unknown("tests", "An assert failed, and the code went on regardless.")
    if job.has_task_tests:
        # Tests may also fail by raising, with no assert at all.
        if job.expects_task_asserts and not tally.get("task"):
            return unknown("tests", "None of the asserts in the task's tests ran. Do the tests call them?")
        return passed("tests", "The code passes the task's tests.")
    if job.result:
        if tally.get("own") or _shows(str(tally.get("printed", "")), job.result):
            return passed("reference", "The code bears out the final answer.")
        return unknown("reference", f"The text gives {excerpt(job.result)}, but the code does not print it.")
    if not tally.get("own"):
        return unknown("own_tests", "The code runs, but nothing tests it.")
    if not job.own_tests_confirm:
        return unknown("own_tests", "The code passes its own asserts, which do not count in an evaluation.")
    return passed("own_tests", "The code passes its own asserts. The task has no tests of its own.")


def _shows(printed: str, result: str) -> bool:
    expected = sole_value(result)
    if expected is None or expected.family == "string":
        return (expected.value if expected else result) in printed
    return any(same_value(value, expected) for value in values_in(printed))


def _unfinished(job: CodeJob, outcome: Outcome) -> Verdict:
    kind = "tests" if job.has_task_tests else "own_tests"
    error = f"{outcome.error}: {excerpt(outcome.message)}" if outcome.message else outcome.error
    if outcome.status in _UNDECIDED:
        detail = f" ({error})" if error else ""
        return unknown(kind, f"The code could not be judged: {_UNDECIDED[outcome.status]}{detail}.")
    if outcome.error == "SyntaxError" and outcome.place is None:
        # Such as `return` outside a function, which is in order in a fragment that nothing was to run.
        if job.has_task_tests:
            return contradiction("syntax", 1.0, f"The code has a syntax error: {excerpt(outcome.message)}.")
        return unknown(kind, f"The code is a fragment that cannot run by itself ({error}).")
    if not (job.has_task_tests or job.has_own_tests):
        return unknown(kind, "The code does not run by itself, and nothing tests it.")
    if outcome.error == "NameError" and job.defines_only_tests and not job.has_task_tests:
        return unknown(kind, f"The code tests something that is not part of the answer ({error}).")
    if outcome.status != "raised":
        return contradiction(
            kind, 0.7, f"The code does not finish its tests within the {outcome.status} limit."
        )
    if outcome.error == "AssertionError" and outcome.message.startswith("`"):
        return contradiction(kind, 1.0, f"{excerpt(outcome.message, 400)}.")
    return contradiction(kind, 1.0, f"The code raises {error}{_line(job, outcome)}.")


def _line(job: CodeJob, outcome: Outcome) -> str:
    step, number = outcome.place or (-1, 0)
    lines = job.originals[step].split("\n") if 0 <= step < len(job.originals) else []
    return f", at `{excerpt(lines[number - 1])}`" if 0 < number <= len(lines) and lines[number - 1] else ""
