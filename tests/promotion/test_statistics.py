from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import isotonic_regression

from verdigris.promotion.brier import brier_parts, confidence_follows_verdict
from verdigris.promotion.statistics import bounded_estimate, clustered_mean, sign_flip_p_value


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (5, 0), (0, 3), (30, 18), (1000, 930)])
def test_sign_flips_of_single_items_are_mcnemars_exact_test(wins, losses):
    sums = np.array([0.7] * wins + [-0.7] * losses + [0.0] * 50)
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert sign_flip_p_value(sums) == pytest.approx(expected)


def test_sign_flips_of_many_items_approach_the_exact_test():
    expected = stats.binomtest(2060, 4000, alternative="greater").pvalue
    assert sign_flip_p_value(np.repeat([1.0, -1.0], [2060, 1940])) == pytest.approx(expected, abs=0.002)


def test_sign_flips_of_clusters_equal_an_enumeration():
    sums = np.array([3, -1, 2, 2, -3, 1, 3, 1, 2, -2]) * 0.7
    expected = stats.permutation_test(
        (sums,), np.sum, permutation_type="samples", alternative="greater", n_resamples=np.inf
    )
    assert sign_flip_p_value(sums) == pytest.approx(expected.pvalue)


def test_sign_flips_never_exceed_their_level_whatever_the_sizes():
    sizes = np.random.default_rng(0).lognormal(size=10)
    p_values = np.array([sign_flip_p_value(sizes * signs) for signs in product((1, -1), repeat=10)])
    for alpha in (0.01, 0.05, 0.2):
        assert alpha / 2 < np.mean(p_values <= alpha) <= alpha


def test_unrelated_items_get_students_interval():
    values = np.random.default_rng(0).uniform(-0.5, 0.5, 25)
    interval = clustered_mean(values, np.arange(25)).interval()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


def test_copies_within_a_cluster_add_no_evidence():
    values = np.random.default_rng(0).normal(size=20)
    copied = clustered_mean(values.repeat(7), np.arange(20).repeat(7))
    assert copied.error == pytest.approx(stats.sem(values))


def test_a_proportion_gets_jeffreys_interval():
    interval = bounded_estimate((np.arange(200) < 130).astype(float), np.arange(200)).interval
    assert (interval.low, interval.high) == pytest.approx(stats.beta.interval(0.95, 130.5, 70.5), abs=1e-3)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_unanimous_result_still_has_an_interval(value):
    interval = bounded_estimate(np.full(20, value), np.arange(20)).interval
    assert interval.low <= value <= interval.high
    assert 0.1 < interval.high - interval.low < 0.2


def test_paired_intervals_cover_the_truth_when_items_are_related():
    random, covered = np.random.default_rng(0), 0
    clusters = np.arange(40).repeat(random.integers(1, 6, 40))
    for _ in range(1000):
        gains = random.choice([-1.0, 0.0, 1.0], 40, p=[0.05, 0.8, 0.15])[clusters]
        interval = clustered_mean(gains, clusters, swing=1).interval()
        covered += interval.low <= 0.1 <= interval.high
    assert 935 <= covered <= 985


def test_brier_parts_by_hand():
    # The forecasts 0.2 and 0.9 are right 1 time in 4 and 3 times in 4.
    parts = brier_parts(np.repeat([0.2, 0.9], 4), np.array([0.0, 0, 0, 1, 1, 1, 1, 0]))
    assert parts.reliability.mean() == pytest.approx((0.05**2 + 0.15**2) / 2)
    assert parts.resolution.mean() == pytest.approx(0.25**2)
    assert parts.uncertainty.mean() == pytest.approx(0.25)
    assert parts.score.mean() == pytest.approx(0.2)


def test_reliability_is_what_isotonic_regression_would_gain():
    random = np.random.default_rng(0)
    confidence = random.random(300)
    correct = (random.random(300) < confidence**2).astype(float)
    ordered = correct[np.argsort(confidence)]
    best = np.mean((isotonic_regression(ordered).x - ordered) ** 2)
    expected = np.mean((confidence - correct) ** 2) - best
    assert brier_parts(confidence, correct).reliability.mean() == pytest.approx(expected)


def test_confidence_that_was_derived_from_the_verdict_is_recognised():
    random = np.random.default_rng(0)
    honest = random.random(60)
    correct = (random.random(60) < honest).astype(float)
    moving = [0.5]
    for outcome in correct:
        moving.append(0.8 * moving[-1] + 0.2 * outcome)
    assert confidence_follows_verdict(0.3 + 0.5 * correct + 0.1 * honest, correct)
    assert confidence_follows_verdict(np.array(moving[1:]), correct)
    assert not confidence_follows_verdict(honest, correct)
    assert not confidence_follows_verdict(np.full(60, 0.7), correct)
    assert not confidence_follows_verdict(honest, np.ones(60))
    assert not confidence_follows_verdict(np.array([0.9, 0.2, 0.8]), np.array([1.0, 0, 1]))


def test_a_skewed_mean_holds_its_level_where_the_plain_t_test_does_not():
    samples = 1 - 10.0 * (np.random.default_rng(0).random((3000, 100)) < 0.1)
    plain, skewed = (
        [clustered_mean(values, np.arange(100), swing=1.0, skewed=flag) for values in samples]
        for flag in (False, True)
    )
    assert np.mean([mean.p_value() <= 0.04 for mean in plain]) > 0.05
    assert np.mean([mean.p_value() <= 0.04 for mean in skewed]) < 0.04
    assert all((mean.p_value() < 0.05) == (mean.interval(0.9).low > 0) for mean in skewed)
