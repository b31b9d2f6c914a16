import math
import random
from itertools import pairwise, product

import pytest
from pydantic import ValidationError

from verdigris.core.decisions import Observation, RolloutState
from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.settings.promotion import RolloutSettings
from verdigris.promotion.betting import e_values
from verdigris.promotion.rollout import (
    hear_early,
    is_proven,
    pause,
    promote,
    resume,
    retire,
    roll_back,
    start,
    step,
)

SETTINGS = RolloutSettings()
SOFTWARE = DEFAULT_FIELDS["software_engineering"]
DAY = 86_400


def model(accuracy, errors=0.0, contradictions=0.0, latency=None):
    def answer(dice):
        return {
            "utility": 0.7 * (dice.random() < accuracy),
            "error": dice.random() < errors,
            "contradiction": dice.random() < contradictions,
            "latency": latency and latency * dice.lognormvariate(0, 0.5),
        }

    return answer


def traffic(blue, green, share, dice, count=32, users=None):
    batch = []
    for _ in range(count):
        user = users and str(dice.randrange(users))
        to_green = (random.Random(user) if user else dice).random() < share
        outcome = (green if to_green else blue)(dice)
        side = "green" if to_green else "blue"
        batch.append(Observation(side=side, green_probability=share, cluster=user, **outcome))
    return batch


def history(blue, green, state=None, policy=SOFTWARE, users=None, seed=0):
    """Every state until the rollout is decided, or until a promoted one is rolled back."""
    dice, states = random.Random(seed), [state or start(SETTINGS, 0)]
    while len(states) < 200 and (not states[-1].decided or states[-1].phase == states[0].phase):
        batch = traffic(blue, green, states[-1].share, dice, users=users)
        states.append(step(states[-1], batch, SETTINGS, policy, 0))
    return states


@pytest.fixture(scope="module")
def promotion():
    return history(model(0.6), model(0.8))


def test_a_better_green_goes_through_every_phase(promotion):
    assert list(dict.fromkeys(state.phase for state in promotion)) == ["canary", "shift", "promoted"]
    assert {state.share for state in promotion if state.phase == "canary"} == {0.05}
    state = promotion[-1]
    assert state.share == 0.95
    assert state.proof >= 20
    assert step(state, [], SETTINGS, SOFTWARE, DAY).phase == "promoted"  # Time alone retires nothing.
    state = step(state, traffic(model(0.6), model(0.8), 0.95, random.Random(0), 500), SETTINGS, SOFTWARE, 60)
    assert state.phase == "promoted"
    state = step(state, [], SETTINGS, SOFTWARE, DAY)
    assert (state.phase, state.share) == ("retired", 1)


@pytest.mark.parametrize(
    ("blue", "green", "reason"),
    [
        (model(0.65), model(0.45), "utility is lower"),
        (model(0.5, errors=0.01), model(0.9, errors=0.2), "calls fail"),
        (
            model(0.6, contradictions=0.1),
            model(0.65, contradictions=0.5),
            "contradictions are over 1.5 times",
        ),
        (model(0.6, latency=1), model(0.8, latency=4), "as long as BLUE"),
    ],
)
def test_each_alarm_rolls_back_with_its_reason(blue, green, reason):
    state = history(blue, green)[-1]
    assert (state.phase, state.share) == ("rolled_back", 0)
    assert reason in state.reason
    assert state.green_requests < 200


def test_losses_within_the_allowed_ratios_raise_no_alarm():
    blue = model(0.6, errors=0.05, contradictions=0.2, latency=1)
    green = model(0.8, errors=0.06, contradictions=0.24, latency=1.3)
    assert history(blue, green)[-1].phase == "promoted"


@pytest.mark.parametrize("count", [0, 2, 5])
@pytest.mark.parametrize("error", [False, True])
def test_a_canary_with_a_few_requests_holds(count, error):
    batch = [Observation(side="green", green_probability=0.05, utility=1, error=error)] * count
    state = step(start(SETTINGS, 0), batch, SETTINGS, SOFTWARE, 0)
    assert (state.phase, state.share, state.green_requests) == ("canary", 0.05, count)


def test_a_failed_call_counts_as_nothing_gained():
    batch = [Observation(side="green", green_probability=0.05, utility=1, error=True)] * 3
    assert step(start(SETTINGS, 0), batch, SETTINGS, SOFTWARE, 0).gain < 0


def test_an_unproven_green_is_withdrawn_at_either_deadline():
    state = history(model(1), model(1))[-1]
    assert (state.phase, state.requests) == ("rolled_back", 5024)
    assert "5,000 requests, with no proof" in state.reason
    assert step(start(SETTINGS, DAY), [], SETTINGS, SOFTWARE, 8 * DAY - 1).phase == "canary"
    assert "168 hours" in step(start(SETTINGS, DAY), [], SETTINGS, SOFTWARE, 8 * DAY).reason


def test_a_proven_green_with_too_few_answers_says_so():
    settings = RolloutSettings(promotion_answers=321)
    state = step(start(settings, 0), even_traffic(model(0.1), model(0.9), 400), settings, SOFTWARE, 0)
    fewest, side = min((state.green_requests, "GREEN"), (400 - state.green_requests, "BLUE"))
    missing = f"with {fewest} of the 321 judged answers needed from {side}."
    assert state.proof > 20 and state.reason.startswith("Shifting") and state.reason.endswith(missing)
    late = step(state, [], settings, SOFTWARE, 365 * DAY)
    assert late.withdrawn and late.reason.endswith(missing)


def test_rollback_is_reachable_from_every_phase_and_final(promotion):
    retired = promotion[-1].model_copy(update={"phase": "retired", "share": 1.0})
    for state in (*promotion, retired):
        state = roll_back(state, "asked for", 5)
        assert (state.phase, state.share, state.reason) == ("rolled_back", 0, "asked for")
        late = traffic(model(0), model(1), 0.5, random.Random(0))
        assert step(state, late, SETTINGS, SOFTWARE, 6) == roll_back(state, "again", 7) == state


@pytest.mark.parametrize("users", [None, 300])
def test_a_good_start_does_not_hide_a_fault_in_the_cooldown(users):
    promoted = history(model(0.4), model(0.9), users=users)[-1]
    assert promoted.phase == "promoted"
    settled = history(model(0.4), model(0.9), promoted, users=users)[-1]
    assert settled.phase == "promoted"
    assert history(model(0.6), model(0.9, errors=1), settled, users=users)[-1].phase == "rolled_back"


def test_the_share_follows_the_softmax_at_a_capped_pace():
    for field, cap in (("software_engineering", 0.16), ("surgery", 0.032)):
        states = history(model(0.6), model(0.68), policy=DEFAULT_FIELDS[field])[:-1]
        assert max(abs(after.share - before.share) for before, after in pairwise(states)) == pytest.approx(
            cap
        )
        assert states[-1].share == pytest.approx(
            1 / (1 + math.exp(-states[-1].gain / DEFAULT_FIELDS[field].tau))
        )


def test_polling_moves_no_traffic(promotion):
    state = next(state for state in promotion if state.phase == "shift")
    assert step(state, [], SETTINGS, SOFTWARE, 1) == state


@pytest.mark.parametrize("users", [(None,) * 8, tuple("abacbadd")])
def test_no_bet_is_favourable_when_the_models_are_equal(users):
    """Ville's inequality needs a mean wealth of at most 1. Here it is summed over every fall of the coins."""
    outcomes = [
        (0.0, 0.05),
        (0.7, 0.05),
        (1.0, 0.3),
        (0.7, 0.3),
        (0.0, 0.5),
        (0.1, 0.8),
        (1.0, 0.95),
        (1.0, 0.95),
    ]
    coin_of = [users.index(user) if user else n for n, user in enumerate(users)]
    coins = sorted(set(coin_of))
    means = dict.fromkeys(e_values(start(SETTINGS, 0).evidence), 0.0)
    for fall in product((False, True), repeat=len(coins)):
        green = dict(zip(coins, fall, strict=True))
        chance = math.prod(outcomes[coin][1] if green[coin] else 1 - outcomes[coin][1] for coin in coins)
        state = start(SETTINGS, 0)
        for (utility, _), coin, user in zip(outcomes, coin_of, users, strict=True):
            observation = Observation(
                side="green" if green[coin] else "blue",
                green_probability=outcomes[coin][1],
                utility=utility,
                contradiction=utility < 0.5,
                error=utility == 0,
                latency=2 - utility,
                cluster=user,
            )
            state = step(state, [observation], RolloutSettings(canary_answers=99), SOFTWARE, 0)
        for claim, value in e_values(state.evidence).items():
            means[claim] += chance * value
    assert (means["better"], means["worse"]) == pytest.approx((1, 1))
    assert max(means.values()) <= 1 + 1e-9


def test_one_heavy_user_cannot_promote():
    pair = [
        Observation(side="green", green_probability=0.5, utility=1, cluster="easy questions"),
        Observation(side="blue", green_probability=0.5, utility=0, cluster="hard questions"),
    ]
    first = step(start(SETTINGS, 0), pair, SETTINGS, SOFTWARE, 0)
    later = step(first, pair * 2400, SETTINGS, SOFTWARE, 0)
    assert later.proof == first.proof < 2


def test_state_is_small_and_survives_json():
    dice, kept = random.Random(0), start(SETTINGS, 0)
    stored = kept.model_dump_json()
    for _ in range(150):
        batch = traffic(model(1, latency=1), model(1, latency=1), kept.share, dice, users=10**6)
        kept = step(kept, batch, SETTINGS, SOFTWARE, 0)
        stored = step(
            RolloutState.model_validate_json(stored), batch, SETTINGS, SOFTWARE, 0
        ).model_dump_json()
        assert len(stored) < 14_000
    assert kept.requests == 4800
    assert RolloutState.model_validate_json(stored) == kept


def test_overwhelming_evidence_does_not_overflow():
    batch = traffic(model(0), model(1), 0.5, random.Random(0), 4000)
    state = step(start(SETTINGS, 0), batch, SETTINGS, SOFTWARE, 0)
    assert RolloutState.model_validate_json(state.model_dump_json()).proof > 1e100


def test_a_side_that_had_no_chance_is_refused():
    with pytest.raises(ValidationError, match="green cannot serve"):
        Observation(side="green", green_probability=0, utility=1)


def even_traffic(blue, green, count=640):
    return traffic(blue, green, 0.5, random.Random(0), count)


def test_a_paused_rollout_keeps_its_share_and_its_evidence_and_outlasts_the_deadline():
    paused = step(
        pause(start(SETTINGS, 0), "Lunch."),
        even_traffic(model(0.5), model(0.9)),
        SETTINGS,
        SOFTWARE,
        30 * DAY,
    )
    assert (paused.phase, paused.share, paused.reason) == ("canary", 0.05, "Lunch.")
    assert is_proven(paused, SETTINGS)
    resumed = resume(paused, "Back.", SETTINGS, 30 * DAY)
    assert (resumed.hold, resumed.evidence, resumed.started_requests) == (None, paused.evidence, 640)
    assert step(resumed, [], SETTINGS, SOFTWARE, 31 * DAY).phase == "shift"
    assert step(resumed, [], SETTINGS, SOFTWARE, 38 * DAY).withdrawn


def test_shadow_proves_nothing_and_the_canary_after_it_starts_afresh():
    state = step(start(SETTINGS, 0, shadow=True), even_traffic(model(0.5), model(0.9)), SETTINGS, SOFTWARE, 0)
    assert state.share == 0 and state.proof > 20 and not is_proven(state, SETTINGS)
    assert resume(state, "Go.", SETTINGS, DAY) == start(SETTINGS, DAY).model_copy(update={"reason": "Go."})


@pytest.mark.parametrize("held", [start(SETTINGS, 0, shadow=True), pause(start(SETTINGS, 0), "Lunch.")])
def test_an_alarm_ends_a_held_rollout(held):
    state = step(held, even_traffic(model(0.8), model(0.3)), SETTINGS, SOFTWARE, 0)
    assert (state.phase, state.hold, state.share) == ("rolled_back", None, 0)


def test_an_outage_is_heard_early_and_utility_is_not():
    def heard(green):
        early = hear_early(start(SETTINGS, 0), even_traffic(model(0.6), green), SETTINGS)
        return step(early, [], SETTINGS, SOFTWARE, 0)

    assert "calls fail" in heard(model(0.6, errors=1)).reason
    assert [(state.phase, state.proof) for state in (heard(model(0)), heard(model(1)))] == [("canary", 1)] * 2


def test_nothing_is_proven_while_an_alarm_is_in_doubt(promotion):
    failed = Observation(side="green", green_probability=0.5, utility=0, error=True)
    doubted = step(hear_early(promotion[-1], [failed] * 5, SETTINGS), [], SETTINGS, SOFTWARE, 0)
    assert doubted.phase == "promoted" and doubted.proof == promotion[-1].proof
    assert is_proven(promotion[-1], SETTINGS) and not is_proven(doubted, SETTINGS)


def test_a_promotion_by_hand_lifts_the_hold_and_starts_the_cooldown():
    promoted = promote(pause(start(SETTINGS, 0), "Lunch."), "Forced.", SETTINGS, DAY)
    assert (promoted.phase, promoted.share, promoted.hold, promoted.phase_started_at) == (
        "promoted",
        0.95,
        None,
        DAY,
    )
    retired = retire(promoted, "Forced.", DAY)
    assert retired.is_over and retired.share == 1
