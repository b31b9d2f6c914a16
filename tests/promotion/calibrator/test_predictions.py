import json
import random
from itertools import product

import numpy as np
import pytest
from pydantic import ValidationError

from verdigris.core.decisions import Observation, RolloutState
from verdigris.core.errors import InputError
from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.records import ItemResult, Prediction
from verdigris.core.settings.calibrator import CalibratorSettings
from verdigris.core.settings.promotion import GateSettings, RolloutSettings
from verdigris.data.readers.results import read_both_results
from verdigris.promotion.betting import e_values, surely_worse
from verdigris.promotion.calibrator.predictions import for_canary, for_gate, hindsight
from verdigris.promotion.gate import decide
from verdigris.promotion.rollout import is_proven, start, step

SETTINGS, GATE, ROLLOUT = CalibratorSettings(), GateSettings(), RolloutSettings()
POLICY = DEFAULT_FIELDS["software_engineering"]


def honest(side, right):
    return right


def results(accuracies, chances, count=600, seed=0, labeller=honest, settings=SETTINGS):
    """Both sides' results, with predictions that know nothing, and the same with all truth known."""
    dice, ids = random.Random(seed), list(map(str, range(count)))
    tossed = for_gate(*(dict.fromkeys(ids, chance) for chance in chances), settings, str(seed))
    predicted, checked = [[], []], [[], []]
    for id in ids:
        luck = dice.random()
        for side, name in enumerate(("blue", "green")):
            right = (luck if dice.random() < 0.7 else dice.random()) < accuracies[side]
            item = {"id": id, "confidence": 0.5, "contradiction": False, "adversarial": False}
            prediction = tossed[side][id].answered(labeller(name, right))
            predicted[side].append(ItemResult(**item, correct=False, prediction=prediction))
            checked[side].append(ItemResult(**item, correct=right))
    return predicted, checked


def test_the_gate_sees_through_a_flattering_prediction():
    assert decide(*results((0.65, 0.45), (0.6, 0.95))[0], GATE).decision == "reject"
    assert decide(*results((0.60, 0.85), (0.7, 0.5))[0], GATE).decision == "promote"


def test_the_gates_interval_covers_the_truth_and_an_equal_green_is_seldom_promoted():
    decisions = [decide(*results((0.9, 0.9), (0.7, 1.0), 250, seed)[0], GATE) for seed in range(150)]
    assert sum(each.decision == "promote" for each in decisions) <= 10
    gaps = [next(row for row in each.comparisons if row.name == "accuracy").difference for each in decisions]
    assert sum(gap.interval.low < 0 < gap.interval.high for gap in gaps) >= 138


def test_with_every_label_the_gate_decides_as_on_checked_results():
    predicted, checked = results((0.6, 0.7), (0.25, 0.75), settings=CalibratorSettings(label_share=1))
    assert decide(*predicted, GATE).model_dump(exclude={"warnings"}) == decide(*checked, GATE).model_dump(
        exclude={"warnings"}
    )


@pytest.mark.parametrize("labeller", [lambda *_: None, lambda _, right: right or None])
def test_without_its_labels_the_gate_is_inconclusive(labeller):
    decision = decide(*results((0.65, 0.5), (0.6, 0.95), labeller=labeller)[0], GATE)
    assert decision.decision == "inconclusive" and "waits for" in decision.reasons[0]


def test_a_few_lucky_labels_promote_nothing():
    blue, green = results((0, 1), (0.1, 0.9))[0]
    few = Prediction(chance=0.5, label_probability=0.5)
    blue, green = (
        [
            item
            if n < 50
            else item.model_copy(update={"prediction": few.model_copy(update={"chance": chance})})
            for n, item in enumerate(side)
        ]
        for side, chance in ((blue, 0.1), (green, 0.9))
    )
    decision = decide(blue, green, GATE)
    assert decision.decision == "inconclusive" and "labels on 30 problems" in decision.reasons[0]


def test_a_few_open_items_do_not_hold_up_a_clear_gain():
    predicted, checked = results((0.6, 0.8), (0.5, 0.5), labeller=lambda *_: None)
    blue, green = (some[:5] + rest[5:] for some, rest in zip(predicted, checked, strict=True))
    assert decide(blue, green, GATE).decision == "promote"


def test_coins_come_at_their_stated_rate_and_stay_as_tossed():
    ids = dict.fromkeys(map(str, range(4000)), 0.5)
    blue, green = for_gate(ids, ids, SETTINGS, "salt")
    assert blue == green == for_gate(ids, {}, SETTINGS, "salt")[0] != for_gate(ids, {}, SETTINGS, "other")[0]
    assert np.mean([each.asked for each in blue.values()]) == pytest.approx(0.2, abs=0.02)
    assert for_gate({"only": 0.5}, {}, SETTINGS, "salt")[0]["only"].awaited
    rates = [
        for_canary("a", 0.5, side, 0.2, SETTINGS, "salt").label_probability for side in ("blue", "green")
    ]
    assert rates == pytest.approx([0.125, 0.5])


def test_a_volunteered_label_is_left_out():
    unasked = Prediction(chance=0.5, label_probability=0.2)
    assert unasked.answered(True) == unasked
    with pytest.raises(ValidationError, match="asked"):
        Prediction(chance=0.5, label_probability=0.2, label=True)


def test_predictions_in_a_results_file(tmp_path):
    def read(**keys):
        path = tmp_path / "results.jsonl"
        path.write_text(json.dumps({"id": "a", "confidence": 0.5, "adversarial": False} | keys))
        return read_both_results(path, path)[0][0]

    given = {"chance": 0.75, "label_probability": 0.25, "asked": True, "label": False}
    assert read(prediction=given).prediction.corrected(if_missing=True) == 0.75 - 4 * 0.75
    assert read(**read(prediction=given).model_dump()) == read(prediction=given)
    assert read(prediction="Paris", correct=True, contradiction=False).prediction is None
    assert read(prediction=given, error="timed out").prediction is None
    with pytest.raises(InputError, match="beside"):
        read(prediction=given, correct=True)
    with pytest.raises(InputError, match="label_probability"):
        read(prediction={"chance": 0.5})
    with pytest.raises(InputError, match="asked"):
        read(prediction=given | {"asked": False})


def after(*observations):
    return step(start(ROLLOUT, 0), observations, ROLLOUT, POLICY, 0)


@pytest.mark.parametrize(
    ("side", "share", "chance", "rate", "right"),
    list(product(("blue", "green"), (0.05, 0.6), (0, 0.7, 1), (0.001, 0.3), (False, True))),
)
def test_over_the_coin_a_predicted_bet_pays_what_the_checked_one_does(side, share, chance, rate, right):
    drawn = {"side": side, "green_probability": share}
    unasked = Prediction(chance=chance, label_probability=rate)
    awaited = unasked.model_copy(update={"asked": True})
    skipped, labelled, missing = (
        after(Observation(**drawn, utility=0.7, prediction=each)).evidence
        for each in (unasked, awaited.answered(right), awaited)
    )
    checked = after(Observation(**drawn, utility=0.7 * right)).evidence
    mean = (1 - rate) * np.exp(skipped.log_wealth) + rate * np.exp(labelled.log_wealth)
    assert mean == pytest.approx(np.exp(checked.log_wealth))
    assert (1 - rate) * skipped.gain_sum + rate * labelled.gain_sum == pytest.approx(checked.gain_sum)
    assert (
        e_values(missing)["better"] <= e_values(labelled)["better"] and missing.gain_sum <= labelled.gain_sum
    )
    assert surely_worse(missing) <= e_values(labelled)["worse"] <= e_values(missing)["worse"]


def canary(accuracies, chances, seed=0, labeller=honest):
    dice, states, seen = random.Random(seed), [start(ROLLOUT, 0)], []
    while not states[-1].decided:
        share = states[-1].share
        for _ in range(100):
            green = dice.random() < share
            side, right = "green" if green else "blue", dice.random() < accuracies[green]
            tossed = for_canary(str(len(seen)), chances[green], side, share, SETTINGS, str(seed))
            prediction = tossed.answered(labeller(side, right))
            seen.append(Observation(side=side, green_probability=share, utility=0.7, prediction=prediction))
        states.append(step(states[-1], seen[-100:], ROLLOUT, POLICY, 0))
    return states, seen


def test_the_canary_sees_through_a_flattering_prediction():
    states, seen = canary((0.65, 0.4), (0.6, 0.95))
    assert states[-1].phase == "rolled_back" and not states[-1].withdrawn
    assert hindsight(seen).value < 0
    states, seen = canary((0.6, 0.85), (0.7, 0.5))
    assert states[-1].phase == "promoted"
    assert hindsight(seen).interval.low < 0.25 * 0.7 < hindsight(seen).interval.high
    assert RolloutState.model_validate_json(states[-1].model_dump_json()) == states[-1]


@pytest.mark.parametrize(
    "labeller", [lambda *_: None, lambda side, right: None if side == "green" and not right else right]
)
def test_missing_labels_gain_no_share_and_end_in_a_withdrawal(labeller):
    states, _ = canary((0.65, 0.45), (0.6, 0.95), labeller=labeller)
    told, _ = canary((0.65, 0.45), (0.6, 0.95))
    assert all(without.share <= given.share for without, given in zip(states, told[:-1], strict=False))
    assert states[-1].withdrawn and "were not given" in states[-1].reason


def test_predictions_alone_prove_nothing():
    state = after(
        *(
            Observation(
                side=side,
                green_probability=0.5,
                utility=0.7,
                prediction=Prediction(chance=chance, label_probability=0.5),
            )
            for side, chance in [("blue", 0), ("green", 1)] * 300
        )
    )
    assert state.proof > 20 and not is_proven(state, ROLLOUT) and state.share == 0.05


def test_late_labels_overturn_in_hindsight_and_missing_ones_do_not():
    def seen(label):
        asked = Prediction(chance=0.9, label_probability=1, asked=True, label=label)
        green = Observation(side="green", green_probability=0.5, utility=0.7, prediction=asked)
        return [green, Observation(side="blue", green_probability=0.5, utility=0.5)] * 100

    assert hindsight(seen(None)).value == pytest.approx(0.2)
    assert hindsight(seen(False)).value == pytest.approx(-0.5) and hindsight(seen(False)).interval.high < 0
    assert hindsight(seen(False)[:1]) is None
