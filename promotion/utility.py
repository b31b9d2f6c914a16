"""The utility of one answer: U = w_e E + w_c C + w_k K, from Tota, Adaptive Utility Agents (2026).

Comparisons give both sides the same curiosity, K = 0. Otherwise the worse model would earn a bonus.
"""

from ..core.fields import FieldPolicy
from ..core.records import ItemResult, Verdict

UNSTATED_SEVERITY = 0.5


def answer_utility(passed: bool, severity: float, policy: FieldPolicy) -> float:
    if not passed:
        return 0.0
    against_humans = 1 / policy.human_baseline
    efficacy = against_humans / (1 + against_humans)
    consistency = 1 - min(1.0, severity * policy.penalty)
    return policy.w_e * efficacy + policy.w_c * consistency


def verdict_utility(verdict: Verdict, policy: FieldPolicy) -> float:
    return answer_utility(verdict.status == "passed", verdict.severity, policy)


def item_utility(item: ItemResult, policy: FieldPolicy) -> float:
    """Another evaluator may call an answer correct and also find a contradiction in it."""
    severity = UNSTATED_SEVERITY if item.severity is None else item.severity
    return answer_utility(item.correct, severity if item.contradiction else 0.0, policy)
