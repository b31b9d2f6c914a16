"""Error rates and speed of the rollout's decisions, on simulated traffic, beside two simpler rules.

The simulation fixes each model's true accuracy. What is measured is what each rule concludes from it.
"""

import json
import math
import statistics
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from benchmarks.seeded import measure_cases, options_parser, streams
from verdigris.core.decisions import Observation
from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.settings.promotion import RolloutSettings
from verdigris.promotion import rollout
from verdigris.promotion.utility import answer_utility

FIELD = "software_engineering"
POLICY = DEFAULT_FIELDS[FIELD]
SETTINGS = RolloutSettings()
PASSED = answer_utility(True, 0.0, POLICY)
ACCURACY = 0.65
BATCH = 32
HEAVY_USERS, LIGHT_USERS = 5, 10_000


@dataclass(frozen=True)
class Case:
    traffic: str = "steady"
    gain: float = 0.0
    green_errors: float = 0.0
    green_slowdown: float | None = None
    breaks_in_cooldown: bool = False


TRAFFIC = ("steady", "drift", "delayed", "heavy_users")
GAINS = {"equal": 0.0, "gain_10": 0.10, "loss_20": -0.20}
COMPARED = {f"{kind}/{name}": Case(kind, gain) for kind in TRAFFIC for name, gain in GAINS.items()}
OURS_ALONE = {
    "steady/gain_5": Case(gain=0.05),
    "steady/gain_20": Case(gain=0.20),
    "steady/gain_10_errors": Case(gain=0.10, green_errors=0.10),
    "steady/gain_10_slow": Case(gain=0.10, green_slowdown=3.0),
    "steady/gain_10_same_speed": Case(gain=0.10, green_slowdown=1.0),
    "steady/breaks_in_cooldown": Case(gain=0.20, breaks_in_cooldown=True),
    "fifty_users/equal": Case("fifty_users"),
    "uneven_delay/equal": Case("uneven_delay"),
}
CASES = COMPARED | OURS_ALONE


class Rule(ABC):
    share: float = SETTINGS.canary_share
    outcome: str | None = None

    @abstractmethod
    def take(self, batch: Sequence[Observation]) -> None: ...


class Ours(Rule):
    def __init__(self) -> None:
        self.state = rollout.start(SETTINGS, now=0)

    def take(self, batch: Sequence[Observation]) -> None:
        self.state = rollout.step(self.state, batch, SETTINGS, POLICY, now=0)
        self.share = self.state.share
        if self.state.decided:
            self.outcome = "withdrawn" if self.state.withdrawn else self.state.phase


class Pooled(Rule):
    """What both peers look at: the difference of the two sides' means so far."""

    def __init__(self) -> None:
        self.answers = {"blue": 0, "green": 0}
        self.utility = {"blue": 0.0, "green": 0.0}

    def gain(self, batch: Sequence[Observation]) -> float:
        for observation in batch:
            self.answers[observation.side] += 1
            self.utility[observation.side] += observation.utility
        blue, green = (self.utility[side] / max(self.answers[side], 1) for side in ("blue", "green"))
        return green - blue


class Paper(Pooled):
    """Promote on a mean gain in utility of 0.025 over 20 answers."""

    def take(self, batch: Sequence[Observation]) -> None:
        gain = self.gain(batch)
        if self.answers["green"] >= 20:
            self.outcome = "promoted" if gain >= 0.025 else "rolled_back"


class FixedSteps(Pooled):
    """A threshold canary, set for our targets: 5% false promotions on steady traffic, in 1,000 requests."""

    SHARES = (0.05, 0.25, 0.5, 0.5, 0.5)
    STEP_REQUESTS = 192
    FLOOR, MARGIN = -0.12, 0.053

    def take(self, batch: Sequence[Observation]) -> None:
        lead = self.gain(batch) / PASSED
        steps = sum(self.answers.values()) // self.STEP_REQUESTS
        if self.answers["green"] >= 30 and lead < self.FLOOR:
            self.outcome = "rolled_back"
        elif steps >= len(self.SHARES):
            self.outcome = "promoted" if lead >= self.MARGIN else "withdrawn"
        else:
            self.share = self.SHARES[steps]


RULES: dict[str, Callable[[], Rule]] = {"ours": Ours, "paper": Paper, "fixed_steps": FixedSteps}


class Traffic:
    """Drift: accuracy swings from 45% to 85% and back every 3,000 requests, from a random start.
    Delayed: a success is known after a mean of 50 requests, and a failure after 200.
    Heavy users: five send half the requests. Every user keeps one coin, and has an accuracy of their own.
    Fifty users: they alone send every request.
    Uneven delay breaks the rollout's one assumption: as delayed, but GREEN's failures alone take 400.
    """

    def __init__(self, case: Case, random: np.random.Generator) -> None:
        self.case, self.random = case, random
        self.sent = self.sent_to_green = 0
        self.green_errors = case.green_errors
        self.pending: defaultdict[int, list[Observation]] = defaultdict(list)
        self.phase = random.uniform(0, 2 * math.pi)
        users = {"heavy_users": HEAVY_USERS + LIGHT_USERS, "fifty_users": 50}.get(case.traffic, 0)
        self.user_coins, self.user_offsets = random.random(users), random.uniform(-0.25, 0.25, users)

    def serve(self, share: float) -> list[Observation]:
        """Send one batch, and return the outcomes that are known by its end."""
        case, random = self.case, self.random
        coin, luck, mishap = random.random((3, BATCH))
        accuracy, clusters = ACCURACY, [None] * BATCH
        if case.traffic == "drift":
            accuracy += 0.2 * math.sin(self.phase + 2 * math.pi * self.sent / 3000)
        if len(self.user_coins):
            users = random.integers(len(self.user_coins), size=BATCH)
            if case.traffic == "heavy_users":
                users = np.where(coin < 0.5, random.integers(HEAVY_USERS, size=BATCH), users)
            coin, accuracy = self.user_coins[users], accuracy + self.user_offsets[users]
            clusters = [f"{self.phase}/{user}" for user in users.tolist()]
        green = coin < share
        passed = luck < accuracy + case.gain * green
        error = green & (mishap < self.green_errors)
        latency = [None] * BATCH
        if case.green_slowdown:
            latency = (random.lognormal(0, 0.6, BATCH) * case.green_slowdown**green).tolist()
        rows = zip(green.tolist(), passed.tolist(), error.tolist(), latency, clusters, strict=True)
        batch = [_observation(share, *row) for row in rows]
        turn = self.sent // BATCH
        self.sent += BATCH
        self.sent_to_green += int(green.sum())
        if case.traffic not in ("delayed", "uneven_delay"):
            return batch
        failure_delay = np.where(green & (case.traffic == "uneven_delay"), 400, 200)
        delays = random.exponential(np.where(passed, 50, failure_delay)) // BATCH
        for observation, delay in zip(batch, delays.tolist(), strict=True):
            self.pending[turn + int(delay)].append(observation)
        return self.pending.pop(turn, [])


@lru_cache(maxsize=64)
def _observation(
    share: float, green: bool, passed: bool, error: bool, latency: float | None, cluster: str | None
) -> Observation:
    return Observation(
        side="green" if green else "blue",
        green_probability=share,
        utility=PASSED * (passed and not error),
        contradiction=not (passed or error),
        error=error,
        latency=latency,
        cluster=cluster,
    )


def run(case: Case, rule: Rule, random: np.random.Generator) -> tuple[str, int, int]:
    """The outcome, the requests sent by then, and how many of them went to GREEN."""
    traffic = Traffic(case, random)
    while rule.outcome is None:
        rule.take(traffic.serve(rule.share))
    if case.breaks_in_cooldown and rule.outcome == "promoted":
        traffic.green_errors, traffic.sent, traffic.sent_to_green = 1.0, 0, 0
        while rule.outcome == "promoted" and traffic.sent < SETTINGS.deadline_requests:
            rule.take(traffic.serve(rule.share))
    return rule.outcome, traffic.sent, traffic.sent_to_green


def measure(name: str, rule: str, runs: int, seed: int) -> dict[str, float | None]:
    ends = [run(CASES[name], RULES[rule](), random) for random in streams(name, runs, seed)]
    # A run that ended the other way counts as never, so that a rule cannot look fast by giving up.
    to_promote = statistics.median(sent if end == "promoted" else math.inf for end, sent, _ in ends)
    to_roll_back = statistics.median(math.inf if end == "promoted" else green for end, _, green in ends)
    return {
        **{kind: sum(end == kind for end, _, _ in ends) / runs for kind in ("promoted", "rolled_back")},
        "requests_to_promote": None if math.isinf(to_promote) else to_promote,
        "green_requests_to_rollback": None if math.isinf(to_roll_back) else to_roll_back,
    }


def compare(name: str, runs: int, seed: int) -> dict[str, dict[str, float | None]]:
    return {rule: measure(name, rule, runs, seed) for rule in (RULES if name in COMPARED else ["ours"])}


def main() -> None:
    options = options_parser(__doc__, CASES, runs=2000).parse_args()
    cases = measure_cases(options, compare)
    ours = {name: rules["ours"] for name, rules in cases.items()}
    equal = [ours[name]["promoted"] or 0.0 for kind in TRAFFIC if (name := f"{kind}/equal") in ours]
    headline = {
        "false_promotion": max(equal, default=None),
        "green_requests_to_rollback": ours.get("steady/loss_20", {}).get("green_requests_to_rollback"),
        "requests_to_promote": ours.get("steady/gain_10", {}).get("requests_to_promote"),
    }
    print(json.dumps({**headline, "runs": options.runs, "cases": cases}))


if __name__ == "__main__":
    main()
