"""What one check says, and how the words of several become one verdict. A check abstains with None."""

from collections.abc import Sequence

from ...core.records import Verdict
from ..readers.secrets import redact_text

NOTHING_TO_CHECK = Verdict(status="unknown", evidence="No check could confirm or refute this answer.")
_MOST_FAULTS_SHOWN = 3


def passed(kind: str, evidence: str) -> Verdict:
    return Verdict(status="passed", kind=kind, evidence=evidence)


def contradiction(kind: str, severity: float, evidence: str) -> Verdict:
    return Verdict(status="contradiction", kind=kind, severity=severity, evidence=evidence)


def unknown(kind: str, evidence: str) -> Verdict:
    return Verdict(status="unknown", kind=kind, evidence=evidence)


def excerpt(text: str, longest: int = 120) -> str:
    text = " ".join(redact_text(text[: 4 * longest])[0].split())
    return text if len(text) <= longest else text[: longest - 3] + "..."


def combine(required: Sequence[Verdict | None], optional: Sequence[Verdict | None]) -> Verdict:
    """`required` are the checks that the task itself sets: no other can confirm what they could not."""
    found = [verdict for verdict in (*required, *optional) if verdict]
    if faults := [verdict for verdict in found if verdict.status == "contradiction"]:
        if len(faults) == 1:
            return faults[0]
        faults.sort(key=lambda fault: -fault.severity)
        evidence = " ".join(fault.evidence for fault in faults[:_MOST_FAULTS_SHOWN])
        return faults[0].model_copy(update={"evidence": evidence})
    for verdict in required:
        if verdict and verdict.status == "unknown":
            return verdict
    for verdict in found:
        if verdict.status == "passed":
            return verdict
    return found[0] if found else NOTHING_TO_CHECK
