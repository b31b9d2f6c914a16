import pytest

from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.records import ItemResult, Verdict
from verdigris.promotion.utility import curiosity, item_utility, verdict_utility

SOFTWARE = DEFAULT_FIELDS["software_engineering"]


def test_a_pass_is_worth_what_the_formula_gives_by_hand():
    # r = 1 / 0.65, so E = 1 / 1.65, and C = 1.
    assert verdict_utility(Verdict(status="passed"), SOFTWARE) == pytest.approx(0.55 / 1.65 + 0.35)


@pytest.mark.parametrize("policy", DEFAULT_FIELDS.values())
def test_only_a_pass_earns_anything(policy):
    assert 0 < verdict_utility(Verdict(status="passed"), policy) <= 1
    assert verdict_utility(Verdict(status="unknown"), policy) == 0
    assert verdict_utility(Verdict(status="contradiction", severity=0.1), policy) == 0


@pytest.mark.parametrize(("severity", "consistency"), [(0.1, 0.8), (0.9, 0.0), (None, 0.0)])
def test_a_contradiction_in_a_correct_answer_costs_consistency(severity, consistency):
    item = ItemResult(
        id="a", correct=True, confidence=1, contradiction=True, adversarial=False, severity=severity
    )
    assert item_utility(item, SOFTWARE) == pytest.approx(0.55 / 1.65 + 0.35 * consistency)


@pytest.mark.parametrize(
    ("field", "rate", "novelty", "idle", "expected"),
    [
        ("software_engineering", 0.5, 1, 0, 0.4),
        ("software_engineering", 0.5, 0.5, 99, 0.2 * (1 + 0.08 * 4.60517)),
        ("surgery", 0.5, 0.5, 99, 0.2),
        ("software_engineering", 0.95, 1, 99, 0),
        ("software_engineering", 0.05, 1, 0, (0.55 / 14 + 0.35 * 0.05) / 0.1),
    ],
)
def test_curiosity_as_worked_out_by_hand(field, rate, novelty, idle, expected):
    assert curiosity(rate, rate, novelty, idle, DEFAULT_FIELDS[field]) == pytest.approx(expected)
