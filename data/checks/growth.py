"""Holds a claimed complexity against counted steps. Measuring can refute a bound, but never prove one."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...core.records import Verdict
from ..sandbox.program import Program
from ..sandbox.sandbox import Sandbox
from ..sandbox.steps import step_file
from .asserts import HELPERS
from .complexity_claims import Claim
from .verdicts import contradiction, excerpt

Curve = Sequence[tuple[int, int]]


@cache
def _prelude() -> str:
    probe = Path(__file__).with_name("growth_probe.py").read_text(encoding="utf-8")
    return f"{HELPERS}\n_verdigris = {{}}\nexec({probe!r}, _verdigris)"


@cache
def _report() -> TypeAdapter[dict[str, list[list[tuple[int, int]]]]]:
    return TypeAdapter(dict[str, list[list[tuple[int, int]]]])


def outgrows(curve: Curve, claim: Claim) -> bool:
    """Whether steps / bound keeps rising. Under a true bound it levels off, however it starts."""
    ratios = [steps / claim.at(size) for size, steps in curve if size > 0 and steps > 0]

    def rises(points: int, factor: float) -> bool:
        last = ratios[-points:]
        gains = [after - before for before, after in pairwise(last)]
        steady = all(before > 0 and after >= 0.6 * before for before, after in pairwise(gains))
        return (
            len(last) == points and steady and gains[-1] >= 0.75 * gains[0] and last[-1] >= factor * last[0]
        )

    # A missing power shows at once. A missing logarithm adds the same small amount at each doubling.
    return rises(4, 3) or (rises(5, 1.3) and curve[-1][0] > 500)


def check_growth(claim: Claim, steps: Sequence[str], answer_steps: range, sandbox: Sandbox) -> Verdict | None:
    # The probe goes first, which moves the answer's steps on by one.
    files = [step_file(index + 1) for index in answer_steps]
    setup = f"_verdigris_probe = _verdigris['Probe']({files}, {claim.several_sizes})"
    outcome = sandbox.run(Program((setup, *steps), "_verdigris_probe.measure(globals())", _prelude()))
    try:
        functions = _report().validate_python(outcome.value)
    except ValidationError:
        return None
    worst = {
        name: next((each for each in curves if outgrows(each, claim)), None)
        for name, curves in functions.items()
    }
    # Beside a slow version for comparison, the claim is about the fast one.
    if not worst or not all(worst.values()):
        return None
    name, curve = worst.popitem()
    counts = ", ".join(f"{count:,} at size {size:,}" for size, count in (curve or ())[-3:])
    evidence = (
        f"The answer claims {excerpt(claim.text)}, but the steps of {excerpt(name)} grow faster: {counts}."
    )
    return contradiction("complexity", 0.6, evidence)
