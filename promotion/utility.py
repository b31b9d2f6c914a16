"""The utility of one answer: U = w_e E + w_c C + w_k K, from Tota, Adaptive Utility Agents (2026).

Comparisons give both sides the same curiosity, K = 0. Otherwise the worse model would earn a bonus.
"""

import math

from ..core.fields import FieldPolicy
from ..core.records import ItemResult, Verdict

UNSTATED_SEVERITY = 0.5
_MASTERY = 0.9


def consistency(passed: bool, severity: float, policy: FieldPolicy) -> float:
    return 1 - min(1.0, severity * policy.penalty) if passed else 0.0


def _earned(pass_rate: float, consistent: float, policy: FieldPolicy) -> float:
    """w_e E + w_c C."""
    against_humans = pass_rate / policy.human_baseline
    return policy.w_e * (against_humans / (1 + against_humans)) + policy.w_c * consistent


def curiosity(pass_rate: float, consistent: float, novelty: float, idle: int, policy: FieldPolicy) -> float:
    """K, where `idle` counts interactions without novelty. It never makes up more than half of U."""
    wanted = max(0.0, _MASTERY - consistent) * novelty * (1 + policy.curiosity_growth * math.log1p(idle))
    return min(wanted, _earned(pass_rate, consistent, policy) / policy.w_k) if policy.w_k else 0.0


def answer_utility(passed: bool, severity: float, policy: FieldPolicy) -> float:
    return _earned(passed, consistency(passed, severity, policy), policy)


def verdict_utility(verdict: Verdict, policy: FieldPolicy) -> float:
    return answer_utility(verdict.status == "passed", verdict.severity, policy)


def item_utility(item: ItemResult, policy: FieldPolicy) -> float:
    """Another evaluator may call an answer correct and also find a contradiction in it."""
    severity = UNSTATED_SEVERITY if item.severity is None else item.severity
    return answer_utility(item.correct, severity if item.contradiction else 0.0, policy)
