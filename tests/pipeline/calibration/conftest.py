"""Open questions, where confident answers are liked and sourced ones are more often right."""

import csv
import itertools
import random
from pathlib import Path

import pytest
import yaml

from verdigris.core.live import Draw, Feedback, Served
from verdigris.core.records import Interaction, ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.loading import load_settings
from verdigris.core.traffic import Traffic
from verdigris.data.checks.checker import Checker
from verdigris.data.readers.problems import problem_of
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion import rollout
from verdigris.serving.calibration.label_queue import LabelQueue
from verdigris.serving.monitor import Monitor


class Counsel:
    """The logs of a legal help desk, and the one who knows which answers were right."""

    question = "Does the new disclosure rule require treatment X?"
    confident = (
        "Yes, it plainly does, and there is no room at all for doubt on that, so go ahead with it today."
    )
    sourced = (
        "It seems not: see Section 4 and Article 12 of the rule, and the guidance in Paragraph 7 [1] [2]."
    )

    def __init__(self):
        self.truth, self.rows = {}, []
        draw = random.Random(0)
        for number in range(300):
            for style, liked, right in (("confident", 0.95, 0.55), ("sourced", 0.6, 0.88)):
                prompt, response = f"Does rule {number} apply to us?", getattr(self, style)
                self.truth[prompt, response] = draw.random() < right
                self.add(f"{style}-{number}", prompt, response, int(draw.random() < liked))
        self.add("alice", self.question, self.confident, 0.95)
        self.add("bob", self.question, self.sourced, 0.6)

    def add(self, id, prompt, response, rating):
        self.rows.append({"id": id, "field": "law", "prompt": prompt, "response": response, "rating": rating})

    def fill_in(self, path):
        return fill_in(path, lambda row: self.truth.get((row["prompt"], row["response"])))


def fill_in(path, judge):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"correct": {True: "yes", False: "no", None: ""}[judge(row)]} for row in rows)
    return rows


@pytest.fixture
def label_by(verdigris):
    """One sitting: a file is written, filled in and imported."""

    def sitting(judge, *options):
        assert verdigris("label", "--out", "sitting.csv", *options).status == 0
        rows = fill_in("sitting.csv", judge)
        assert verdigris("label", "--import", "sitting.csv").status == 0
        Path("sitting.csv").unlink()
        return rows

    return sitting


@pytest.fixture
def settle(tmp_path, monkeypatch):
    """Writes the configuration, and opens its workspace."""
    monkeypatch.chdir(tmp_path)

    def write(**settings):
        Path("verdigris.yaml").write_text(yaml.safe_dump({"workspace": "work"} | settings))
        return Workspace(load_settings(None))

    return write


@pytest.fixture
def counsel(settle, write_lines):
    found = Counsel()
    settle(
        logs={"paths": [write_lines("desk.jsonl", found.rows)]}, calibrator={"columns": {"rating": "rating"}}
    )
    return found


@pytest.fixture
def no_mlflow(monkeypatch):
    """It takes seconds to set up, and has a test of its own."""
    monkeypatch.setattr("verdigris.pipeline.tracking.tracker.Tracker.sync", lambda *_, **__: True)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


class Live:
    """A rollout on open questions. Calls go in as a gateway writes them, and the real monitor decides."""

    blue, green = ModelVersion(base_hash="base"), ModelVersion(base_hash="base", adapter_hash="green")

    def __init__(self, workspace, seed):
        self.workspace, self.store, settings = workspace, workspace.store, workspace.settings
        self.now = self.store.clock()
        self.store.clock = lambda: self.now
        self.traffic, self.queue, self.truth = Traffic(self.store), LabelQueue(self.store), {}
        self.monitor = Monitor(self.store, settings, Checker(settings.checks), "one")
        self.random, self.numbers = random.Random(seed), itertools.count()
        cycle = self.store.begin_cycle("base", self.blue).number
        Rollouts(self.store).begin(cycle, self.blue, self.green, rollout.start(settings.rollout, self.now))

    @property
    def state(self):
        return Rollouts(self.store).of_cycle(1).state

    def serve(self, count, right, tell=lambda side, correct, chance: None, **details):
        """`right` is each side's accuracy. `tell` gives what the user then says, if anything."""
        calls, share = [], self.state.share
        for number in itertools.islice(self.numbers, count):
            self.now += 0.001
            side, prompt = "green" if self.random.random() < share else "blue", f"Is clause {number} fair?"
            asked = {"prompt": prompt, "problem": problem_of(prompt), "model": getattr(self, side).name}
            answer = Interaction(id=f"call-{number}", response="That depends on the contract.", **asked)
            self.truth[answer.id] = self.random.random() < right[side]
            draw = Draw(rollout=1, side=side, green_probability=share)
            calls.append(
                Served(interaction=answer, time=self.now, draw=draw, user=f"user-{number}", **details)
            )
        self.traffic.record("one", calls)
        sides = {call.interaction.id: call.draw.side for call in calls}
        said = {id: tell(side, self.truth[id], self.random.random()) for id, side in sides.items()}
        self.traffic.add_all((id, Feedback(**each)) for id, each in said.items() if each)
        self.wait(61)

    def wait(self, seconds):
        self.now += seconds
        while self.monitor.tick():
            pass

    def answer_the_queue(self):
        asked = [answer.interaction.id for answer in self.queue.waiting()]
        self.traffic.add_all((id, Feedback(correct=self.truth[id])) for id in asked)
        self.wait(1)


@pytest.fixture
def go_live(settle, monkeypatch):
    def begin(seed=0, **settings):
        monkeypatch.setattr("secrets.token_hex", lambda _: f"salt-{seed}")
        rollout = {"canary_share": 0.3, "deadline_requests": 800} | settings.pop("rollout", {})
        return Live(settle(rollout=rollout, **settings), seed)

    return begin
