import numpy as np
import pytest
from scipy.special import expit, ndtr
from sklearn.linear_model import LogisticRegression

from verdigris.core.settings.calibrator import CalibratorSettings
from verdigris.promotion.calibrator.assessment import assess, held_out_chances
from verdigris.promotion.calibrator.labelling import choose_labels
from verdigris.promotion.calibrator.model import MOST_OWN_SIGNALS, PRIOR, Calibrator, fit
from verdigris.promotion.calibrator.scoring import chances, preferences, signal_weights, thompson
from verdigris.promotion.calibrator.signals import Signals

SETTINGS = CalibratorSettings()
CONFIDENT = Signals(id="confident", values={"acceptance": 0.95, "verifiability": 0.40})
SOURCED = Signals(id="sourced", values={"acceptance": 0.60, "verifiability": 0.90})


def world(count, weight, field="general", seed=0):
    """Acceptance has `weight(difficulty)` in the log-odds of being right, and verifiability has 2."""
    liked, sourced, difficulty, luck = np.random.default_rng(seed).random((4, count)).tolist()
    answers = [
        Signals(id=f"{field}{n}", field=field, difficulty=hard, values={"acceptance": a, "verifiability": v})
        for n, (a, v, hard) in enumerate(zip(liked, sourced, difficulty, strict=True))
    ]
    logits = weight(np.array(difficulty)) * (np.array(liked) - 0.5) + 2 * (np.array(sourced) - 0.5)
    return answers, dict(zip((each.id for each in answers), (luck < expit(logits)).tolist(), strict=True))


def covers(estimate, value):
    return estimate.interval.low < value < estimate.interval.high


def test_the_sourced_answer_overtakes_the_confident_one_when_labels_arrive():
    history = [
        kind.model_copy(update={"id": f"{kind.id}{n}"}) for kind in (CONFIDENT, SOURCED) for n in range(25)
    ]
    labels = {f"confident{n}": n < 14 for n in range(25)} | {f"sourced{n}": n < 22 for n in range(25)}
    before, after = fit(history, {}, SETTINGS), fit(history, labels, SETTINGS)
    confident, sourced = chances(before, [CONFIDENT, SOURCED])
    assert confident > sourced > 0.5
    confident, sourced = chances(after, [CONFIDENT, SOURCED])
    assert sourced > confident + 0.1
    early, late = (preferences(each, [(CONFIDENT, SOURCED)])[0] for each in (before, after))
    assert early.confidence > 0.5 > late.confidence
    assert signal_weights(after)["acceptance"].value < signal_weights(before)["acceptance"].value
    assert signal_weights(after)["verifiability"].value > signal_weights(before)["verifiability"].value


def test_the_mode_is_scikit_learns_when_the_prior_is_centred():
    answers, labels = world(300, lambda _: 3)
    settings = CalibratorSettings(prior=dict.fromkeys(PRIOR, 0))
    prior, fitted = fit(answers, {}, settings), fit(answers, labels, settings)
    spread = np.sqrt(np.diag(prior.covariance))
    oracle = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000)
    oracle.fit(prior.design(answers) * spread, list(labels.values()))
    assert fitted.mean == pytest.approx(oracle.coef_[0] * spread, abs=1e-3)


def test_intervals_cover_the_true_weight_and_are_no_wider_than_needed():
    found = [
        signal_weights(fit(*world(300, lambda _: 2, seed=n), SETTINGS))["acceptance"] for n in range(100)
    ]
    assert sum(covers(each, 2) for each in found) >= 90
    margin = np.mean([each.interval.high - each.value for each in found])
    assert margin == pytest.approx(1.96 * np.std([each.value for each in found]), rel=0.25)


def test_acceptance_is_trusted_on_easy_questions_alone():
    calibrator = fit(*world(3000, lambda difficulty: 4 * (1 - difficulty)), SETTINGS)
    assert covers(signal_weights(calibrator, difficulty=0)["acceptance"], 4)
    assert covers(signal_weights(calibrator, difficulty=1)["acceptance"], 0)


def test_fields_differ_where_labels_say_so_and_borrow_where_there_are_none():
    (law, known), (art, more) = world(1500, lambda _: 0, "law"), world(1500, lambda _: 4, "art", seed=1)
    calibrator = fit(law + art + world(9, lambda _: 0, "surgery")[0], known | more, SETTINGS)
    law, art, surgery = (signal_weights(calibrator, name)["acceptance"] for name in ("law", "art", "surgery"))
    assert law.interval.high < surgery.value < art.interval.low
    assert signal_weights(calibrator, "unseen")["acceptance"].value == pytest.approx(surgery.value)


def test_an_own_signal_is_learnt_on_any_scale_despite_a_wild_value():
    answers = [Signals(id=str(n), values={"dwell": 5000.0 + n, "constant": 3}) for n in range(200)]
    labels = {str(n): n >= 100 for n in range(200)}
    calibrator = fit([*answers, Signals(id="wild", values={"dwell": 1e300})], labels, SETTINGS)
    low, high = chances(calibrator, [answers[0], answers[-1]])
    assert low < 0.1 and high > 0.9
    assert covers(signal_weights(calibrator)["constant"], 0)


def test_only_the_most_frequent_own_signals_are_kept():
    answers = [Signals(id=str(n), values={f"once{n}": 1, "usual": n}) for n in range(100)]
    names = [scale.name for scale in fit(answers, {}, SETTINGS).signals]
    assert "usual" in names and sum(name.startswith("once") for name in names) == MOST_OWN_SIGNALS - 1


@pytest.mark.parametrize("count", [0, 50])
def test_a_version_survives_json(count):
    calibrator = fit(*world(count, lambda _: 2), SETTINGS)
    stored = Calibrator.model_validate_json(calibrator.model_dump_json())
    assert stored == calibrator and stored.labels == count
    assert chances(stored, []) == preferences(stored, []) == []
    assert 0.5 < chances(stored, [SOURCED])[0] < 1


def test_chances_preferences_and_thompson_agree_with_sampling_the_posterior():
    calibrator, random = fit(*world(20, lambda _: 2), SETTINGS), np.random.default_rng(0)
    weights = random.multivariate_normal(calibrator.mean, calibrator.covariance, 200_000)
    design = calibrator.design([CONFIDENT, SOURCED])
    first, second = expit(design @ weights.T)
    assert chances(calibrator, [CONFIDENT, SOURCED]) == pytest.approx(
        [first.mean(), second.mean()], abs=0.003
    )
    (found,) = preferences(calibrator, [(CONFIDENT, SOURCED)])
    expected = np.mean(first * (1 - second)), np.mean(second * (1 - first))
    assert (found.better, found.worse) == pytest.approx(expected, abs=0.003)
    gap = design[1] - design[0]
    fitter = ndtr(gap @ calibrator.mean / np.sqrt(gap @ calibrator.covariance @ gap))
    picks = [thompson(calibrator, [CONFIDENT, SOURCED], random) for _ in range(1500)]
    assert np.mean(picks) == pytest.approx(fitter, abs=0.04)
    assert {thompson(calibrator, [SOURCED, SOURCED], random) for _ in range(30)} == {0, 1}


def test_a_label_outranks_the_signals_in_a_pair():
    prior, pair = fit([], {}, SETTINGS), [(CONFIDENT, SOURCED)]
    (known,) = preferences(prior, pair, {"confident": False, "sourced": True})
    assert (known.better, known.worse, known.confidence) == (0, 1, 0)
    (half,) = preferences(prior, pair, {"sourced": False})
    assert (half.better, half.confidence) == (pytest.approx(chances(prior, [CONFIDENT])[0]), 1)
    assert preferences(prior, pair, {"confident": True, "sourced": True})[0].confidence == 0


def test_held_out_chances_never_see_a_label_of_their_problem():
    answers, labels = world(40, lambda _: 2)
    answers[:2] = [each.model_copy(update={"problem": "shared"}) for each in answers[:2]]
    flipped = labels | {answers[0].id: not labels[answers[0].id]}
    before, after = (held_out_chances(answers, each, SETTINGS) for each in (labels, flipped))
    assert before[:2] == after[:2] and before != after


def test_assessment_tells_a_real_signal_from_noise():
    answers, labels = world(400, lambda _: 8)
    shuffled = dict(
        zip(labels, np.random.default_rng(1).permutation(list(labels.values())).tolist(), strict=True)
    )
    real, noise = assess(answers, labels, SETTINGS), assess(answers, shuffled, SETTINGS)
    assert real.auc > 0.85 and noise.auc < 0.6 and real.brier < 0.17 and noise.brier > 0.24
    assert max(abs(forecast - right) for forecast, right in real.reliability) < 0.2
    assert assess(answers, dict.fromkeys(labels, True), SETTINGS) is None


def test_stated_inclusion_probabilities_are_the_real_ones():
    answers, random = world(20, lambda _: 2)[0], np.random.default_rng(0)
    prior = fit(answers, {}, SETTINGS)
    draws = [
        choose_labels(prior, answers, 10, CalibratorSettings(random_share=0.2), random) for _ in range(600)
    ]
    stated = {offer.id: offer.probability for draw in draws for offer in draw.offers}
    assert sorted(stated.values()) == [2 / 12] * 12 + [1] * 8
    for id, probability in stated.items():
        share = np.mean([any(offer.id == id for offer in draw.offers) for draw in draws])
        assert share == pytest.approx(probability, abs=0.05)
    assert draws[0].others_probability == 2 / 12
    assert [
        sum(offer.at_random for offer in half) for half in (draws[0].offers[:5], draws[0].offers[5:])
    ] == [1, 1]


def test_labels_go_where_nothing_is_known_and_spread_over_it():
    known = [CONFIDENT.model_copy(update={"id": str(n)}) for n in range(600)]
    new = [
        Signals(id=f"{name}{n}", values={name: 0.5, "length": length})
        for name, length in (("check", 0), ("agreement", 1))
        for n in range(20)
    ]
    calibrator = fit(known + new, {str(n): n % 2 == 0 for n in range(500)}, SETTINGS)
    offers = choose_labels(calibrator, known[500:] + new, 5, SETTINGS, np.random.default_rng(0)).offers
    assert {offer.id.rstrip("0123456789") for offer in offers if not offer.at_random} == {
        "check",
        "agreement",
    }


@pytest.mark.parametrize(("pool", "count"), [(0, 5), (3, 5), (3, 0), (3, 1)])
def test_no_more_is_offered_than_there_is(pool, count):
    answers = world(pool, lambda _: 2)[0]
    offers = choose_labels(
        fit(answers, {}, SETTINGS), answers, count, SETTINGS, np.random.default_rng(0)
    ).offers
    assert len({offer.id for offer in offers}) == len(offers) == min(pool, count)
