import numpy as np
import pytest

from verdigris.pipeline.unattended.drift import find_drift, window_size

RIGHT, DELTA = 0.65, 0.05 / 1.5


def test_the_window_is_the_stated_formula():
    assert window_size(0.3, 0.025) == 554  # (1.96 x 0.3 / 0.025)^2 = 553.2
    assert window_size(0, 0.025) == 40


def test_a_fall_must_last_for_the_whole_window_and_exceed_delta():
    before = [0.6, 0.4] * 500  # sigma 0.1, so T = 97 at delta 0.02.
    assert find_drift(before + [0.47] * 97, 0.02, 1097) == pytest.approx((0.5, 0.47, 97))
    assert not find_drift(before + [0.49] * 400, 0.02, 1400)
    assert not find_drift(before + [0.0] * 48, 0.02, 1048)
    assert not find_drift(before + [0.0] * 97 + [0.5] * 30, 0.02, 1127)
    assert not find_drift(before + [0.0] * 400, 0.02, unanswered=96)
    assert not find_drift([], 0.02, 0)


def looks(random, fall):
    """Five windows of sound traffic and then five more, looked at ten times in each."""
    window = window_size(RIGHT * np.sqrt(0.7 * 0.3), DELTA)
    chance = np.repeat([0.7, 0.7 - fall / RIGHT], 5 * window)
    utilities = (RIGHT * (random.random(len(chance)) < chance)).tolist()
    ends = range(5 * window + window // 10, len(utilities) + 1, window // 10)
    return [find_drift(utilities[:end], DELTA, end) is not None for end in ends]


def test_steady_traffic_seldom_triggers_and_a_real_fall_does():
    random = np.random.default_rng(0)
    steady = np.array([looks(random, 0) for _ in range(300)])
    fallen = np.array([looks(random, 2 * DELTA) for _ in range(50)])
    print(
        f"steady: {steady.mean():.2%} of looks, {steady.any(axis=1).mean():.1%} within 5 T; a fall of "
        f"2 delta: {fallen[:, :20].any(axis=1).mean():.0%} within 2 T, {fallen.any(axis=1).mean():.0%} in 5 T"
    )
    assert steady.mean() < 0.005 and steady.any(axis=1).mean() < 0.1
    assert fallen.any(axis=1).mean() > 0.9
