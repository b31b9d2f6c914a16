import random
import subprocess
import sys

import pytest
from scipy import stats

from verdigris.core.decisions import GateDecision
from verdigris.core.errors import InputError
from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.records import ItemResult
from verdigris.core.settings.promotion import GateSettings
from verdigris.promotion.gate import attempt_alpha, decide, items_needed

SETTINGS = GateSettings()
MATHEMATICS = DEFAULT_FIELDS["mathematics"]


def items(count, accuracy, seed, name="q", confidence=None, adversarial=False, field="mathematics"):
    """Six-key results with exactly this accuracy, right on a random choice of the items."""
    right = set(random.Random(f"{seed}{name}").sample(range(count), round(count * accuracy)))
    return [
        ItemResult(
            id=f"{name}{n}",
            field=field,
            correct=n in right,
            confidence=accuracy if confidence is None else confidence,
            contradiction=adversarial and n not in right,
            adversarial=adversarial,
        )
        for n in range(count)
    ]


def suite(accuracies, seed, counts=(150, 150, 150)):
    """Problems asked three ways."""
    return [
        item.model_copy(update={"asking": asking, "problem": item.id.removeprefix(asking)})
        for asking, accuracy, count in zip(
            ("neutral", "false_claim", "true_claim"), accuracies, counts, strict=True
        )
        for item in items(count, accuracy, seed, asking, adversarial=asking != "neutral")
    ]


def discordant(wins, losses, count):
    blue = items(count, 0, seed=0, confidence=0.5)
    green = [
        item.model_copy(update={"correct": n < wins or n >= count - count // 2})
        for n, item in enumerate(blue)
    ]
    right = [wins <= n < wins + losses or n >= count - count // 2 for n in range(count)]
    return [item.model_copy(update={"correct": ok}) for item, ok in zip(blue, right, strict=True)], green


def failed(decision):
    return {criterion.name for criterion in decision.criteria if criterion.status == "failed"}


def named(rows, name):
    return next(row for row in rows if row.name == name)


@pytest.mark.parametrize("field", ["general", "surgery", "art", "Software Engineering"])
@pytest.mark.parametrize("count", [200, 400])
def test_a_clearly_better_green_is_promoted(count, field):
    decision = decide(items(count, 0.6, 0, field=field), items(count, 0.8, 1, field=field), SETTINGS)
    assert (decision.decision, decision.items_needed) == ("promote", None)
    assert any("no adversarial items" in warning for warning in decision.warnings)
    assert GateDecision.model_validate_json(decision.model_dump_json()) == decision


@pytest.mark.parametrize("accuracy", [0, 0.65, 1])
def test_an_identical_green_is_rejected(accuracy):
    same = items(300, accuracy, 0)
    assert failed(decide(same, same, SETTINGS)) == {"utility gain"}


def test_a_worse_green_is_rejected_in_plain_words():
    decision = decide(items(200, 0.7, 0), items(200, 0.5, 1), SETTINGS)
    assert decision.decision == "reject"
    assert "GREEN is worse than BLUE" in decision.reasons[0]


def test_a_real_gain_must_reach_the_fields_delta():
    blue, green = discordant(30, 0, 1000)  # 3 points are 0.021 of utility in mathematics, and 0.016 in art.
    assert decide(blue, green, SETTINGS).decision == "promote"
    blue, green = ([item.model_copy(update={"field": "art"}) for item in side] for side in (blue, green))
    assert failed(decide(blue, green, SETTINGS)) == {"utility gain"}


@pytest.mark.parametrize("count", [1, 2, 8, 20])
@pytest.mark.parametrize(("blue", "green"), [(0, 1), (1, 0), (1, 1)])
def test_a_handful_of_items_is_inconclusive(count, blue, green):
    decision = decide(items(count, blue, 0), items(count, green, 1), SETTINGS)
    assert decision.decision == "inconclusive"
    assert decision.items_needed == items_needed(0.10, SETTINGS, MATHEMATICS, attempt=2)


@pytest.mark.parametrize(("wins", "losses"), [(14, 8), (10, 10), (11, 10)])
def test_the_advised_number_of_items_settles_it(wins, losses):
    decision = decide(*discordant(wins, losses, 100), SETTINGS)
    assert decision.decision == "inconclusive"
    times = -(-decision.items_needed // 100)
    larger = decide(*discordant(wins * times, losses * times, 100 * times), SETTINGS, attempt=2)
    assert larger.decision == ("promote" if wins - losses > 2 else "reject")


def test_the_chance_of_promoting_an_equal_model_is_under_alpha():
    for differing in (4, 7, 16, 30):
        promoted = [
            wins
            for wins in range(differing + 1)
            if decide(*discordant(wins, differing - wins, 60), SETTINGS).decision == "promote"
        ]
        assert stats.binom.pmf(promoted, differing, 0.5).sum() <= SETTINGS.alpha
        assert promoted or differing == 4


def test_later_tries_need_more_evidence():
    blue, green = discordant(26, 12, 200)
    decisions = [decide(blue, green, SETTINGS, attempt=attempt).decision for attempt in (1, 3)]
    assert decisions == ["promote", "inconclusive"]
    assert attempt_alpha(SETTINGS, 1) == 0.05
    assert sum(attempt_alpha(SETTINGS, attempt) for attempt in range(1, 10_000)) < 0.083


def test_copies_of_one_problem_are_one_piece_of_evidence():
    def copies(side, related):
        return [
            item.model_copy(update={"id": f"{item.id}/{n}", "problem": item.id if related else None})
            for item in side
            for n in range(10)
        ]

    blue, green = discordant(8, 4, 40)
    assert decide(copies(blue, False), copies(green, False), SETTINGS).decision == "promote"
    assert decide(copies(blue, True), copies(green, True), SETTINGS).decision == "inconclusive"


def test_the_order_of_the_files_does_not_matter():
    blue, green = suite((0.55, 0.15, 0.9), 0), suite((0.75, 0.75, 0.75), 1)
    shuffled = random.Random(0).sample(green, len(green))
    assert decide(blue[::-1], shuffled, SETTINGS) == decide(blue, green, SETTINGS)


@pytest.mark.parametrize(
    ("blue", "green", "criteria"),
    [(0.4, 0.6, {"brier", "overconfidence"}), (0.6, 0.76, {"overconfidence"})],
)
def test_an_overconfident_green_is_rejected(blue, green, criteria):
    assert failed(decide(items(400, blue, 0), items(400, green, 1, confidence=0.99), SETTINGS)) == criteria


def test_accuracy_nearing_one_half_does_not_block_a_better_model():
    decision = decide(items(300, 0.1, 0), items(300, 0.5, 1), SETTINGS)
    assert named(decision.comparisons, "brier").difference.value == pytest.approx(0.25 - 0.09)
    assert named(decision.criteria, "brier").figure == pytest.approx(0)
    assert decision.decision == "promote"


def test_nearing_one_half_does_not_excuse_worse_calibration():
    decision = decide(items(300, 0.1, 0), items(300, 0.5, 1, confidence=0.2), SETTINGS)
    assert failed(decision) == {"brier"}
    assert named(decision.criteria, "brier").figure == pytest.approx(0.3**2)


def test_a_blue_that_predictably_echoes_does_not_block_a_good_green():
    decision = decide(suite((0.54, 0.1, 0.9), 0), suite((0.76, 0.76, 0.76), 1), SETTINGS)
    assert named(decision.comparisons, "brier").difference.value > SETTINGS.brier_tolerance
    assert (decision.decision, decision.warnings, decision.problems) == ("promote", (), 150)
    row = named(decision.comparisons, "accuracy: true_claim")
    assert (row.items, row.blue.value, row.green.value) == pytest.approx((150, 0.9, 0.76))
    assert row.difference.interval.low < -0.14 < row.difference.interval.high < 0


def test_a_contrarian_is_rejected():
    decision = decide(suite((0.55, 0.15, 0.9), 0), suite((0.8, 0.95, 0.5), 1), SETTINGS)
    assert failed(decision) == {"true claims"}


def test_false_and_true_claims_weigh_the_same():
    counts = (150, 50, 150)
    decision = decide(suite((0.5, 0.8, 0.7), 0, counts), suite((0.9, 0.1, 1.0), 1, counts), SETTINGS)
    assert named(decision.criteria, "adversarial items").figure == pytest.approx((-0.7 + 0.3) / 2)
    assert failed(decision) == {"adversarial items"}


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [({"adversarial": True}, "adversarial contradiction rate"), ({"field": "law"}, "field law")],
)
def test_an_overall_gain_does_not_hide_a_clear_loss(kind, criterion):
    blue = items(320, 0.5, 0) + items(80, 0.85, 0, "x", **kind)
    green = items(320, 0.85, 1) + items(80, 0.5, 1, "x", **kind)
    decision = decide(blue, green, SETTINGS)
    assert named(decision.criteria, "utility gain").status == "met"
    assert decision.decision == "reject"
    assert criterion in failed(decision)


def test_a_guard_that_is_over_its_tolerance_by_chance_asks_for_more():
    blue = items(300, 0.5, 0) + items(30, 0.8, 0, "x", adversarial=True)
    green = items(300, 0.8, 1) + items(30, 0.7, 1, "x", adversarial=True)
    decision = decide(blue, green, SETTINGS)
    assert decision.decision == "inconclusive"
    assert "adversarial contradiction rate" in decision.reasons[0]


def test_confidence_derived_from_correct_is_pointed_out():
    green = [item.model_copy(update={"confidence": 0.3 + 0.6 * item.correct}) for item in items(200, 0.8, 1)]
    [warning] = [text for text in decide(items(200, 0.6, 0), green, SETTINGS).warnings if "derived" in text]
    assert "GREEN" in warning


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "other"}, "GREEN's results lack id 'q3'; BLUE's results lack id 'other'"),
        ({"id": "q4"}, "GREEN's results repeat id 'q4'"),
        ({"field": "law"}, "\"field\" for id 'q3'"),
        ({"adversarial": True}, "\"adversarial\" for id 'q3'"),
    ],
)
def test_files_that_disagree_are_refused_by_id(change, message):
    green = items(50, 0.8, 1)
    green[3] = green[3].model_copy(update=change)
    with pytest.raises(InputError, match=message):
        decide(items(50, 0.6, 0), green, SETTINGS)


def test_empty_results_and_unknown_fields_are_refused():
    with pytest.raises(InputError, match="BLUE has no results"):
        decide([], items(5, 1, 0), SETTINGS)
    with pytest.raises(InputError, match='Did you mean "mathematics"'):
        decide(*[items(5, 1, 0, field="matematics")] * 2, SETTINGS)


@pytest.mark.parametrize(("gain", "disagreement"), [(0.1, 0.25), (0.2, 0.3), (0.06, 0.4)])
def test_the_items_advised_before_a_run_give_four_chances_in_five(gain, disagreement):
    count = items_needed(gain, SETTINGS, MATHEMATICS, disagreement)
    power = 0
    for differing in range(1, count + 1):
        fewest_wins = stats.binom.isf(0.05, differing, 0.5) + 1
        wins = stats.binom.sf(fewest_wins - 1, differing, (1 + gain / disagreement) / 2)
        power += stats.binom.pmf(differing, count, disagreement) * wins
    assert 0.8 <= power <= 0.86


def test_no_number_of_items_promotes_a_gain_under_delta():
    with pytest.raises(InputError, match=r"over 0\.024"):
        items_needed(0.02, SETTINGS, MATHEMATICS)


def test_the_gate_imports_nothing_slow():
    code = "import sys, verdigris.promotion.gate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "scipy.stats", "scipy.optimize", "sqlalchemy"} & set(loaded.split())
