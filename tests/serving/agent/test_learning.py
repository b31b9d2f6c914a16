"""Lessons, identities, cold plans and traits, with a scripted model on a real store."""

import asyncio
import itertools
from random import Random
from types import SimpleNamespace

import pytest

from verdigris.core.live import Feedback
from verdigris.core.records import Verdict
from verdigris.core.settings.agent import LearningSettings
from verdigris.core.settings.root import Settings
from verdigris.core.tables.live import interactions
from verdigris.pipeline.forgetting import forget
from verdigris.pipeline.workspace import Workspace
from verdigris.serving.agent.learning.learning import holder_of
from verdigris.serving.agent.learning.minds import EVERYONE, Holder, Lesson
from verdigris.serving.agent.learning.traits import Temperament, Traits
from verdigris.serving.agent.learning.trials import Trial
from verdigris.serving.agent.prompt import rule_in

GOOD, IDLE, OTHER = "Look in the box first.", "Be polite to everyone.", "Count everything twice."
ALICE, BOB, CAROL = Holder("clerk", "alice"), Holder("clerk", "bob"), Holder("porter", "carol")
PASSED, FAILED = Verdict(status="passed"), Verdict(status="contradiction", kind="reference", severity=1)


class School:
    """The model knows what is in a box only when `helps` holds of its prompt."""

    def __init__(self, layer, scripted, **settings):
        self.layer = layer(learning={"enabled": True, "every": 4, "trial_tasks": 20}, **settings)
        self.draft, self.helps, self.cold = GOOD, lambda prompt: GOOD in prompt, False
        self.model, self.boxes = scripted(self._reply), itertools.count(100)

    def _reply(self, prompt):
        if "general instruction" in prompt:
            return self.draft
        return f"The answer is {7 if self.helps(prompt) else 3}"

    @property
    def minds(self):
        return self.layer.agent.learning.minds

    def work(self, holder, times=1, box=None, review=True):
        layer, agent = self.layer, self.layer.agent
        agent.learning.reviewer.random = SimpleNamespace(random=lambda: 0 if self.cold else 1)
        for _ in range(times):
            question = f"SECRET: what is in box {box or next(self.boxes)}?"
            layer.ask(self.model, question, metadata=holder._asdict() | {"reference": "7"})
            agent.learning.attribute([(layer.last, holder)])
        layer.tick()
        while review and asyncio.run(agent.review(self.model, layer.blue)):
            pass

    def told(self, holder):
        return self.layer.seen("Hello", user="someone else", metadata=holder._asdict())


@pytest.fixture
def school(layer, scripted):
    return lambda **settings: School(layer, scripted, **settings)


def test_a_lesson_rises_tier_by_tier_and_survives_a_restart(school, either_database):
    school = school(place=either_database)
    school.work(ALICE, 3)
    assert not school.minds.of(ALICE).lessons
    school.work(ALICE, 5)
    school.layer.restart()
    assert school.minds.of(ALICE).advice == [GOOD] and GOOD not in school.told(ALICE), "it has won no trial"
    school.work(ALICE, 4)
    assert GOOD in school.told(BOB) and GOOD not in school.told(CAROL)
    school.work(BOB, 8)
    assert not school.minds.of(EVERYONE).lessons, "its own persona's tasks cannot take it further"
    school.draft = IDLE
    school.work(CAROL, 8)
    school.layer.restart()
    assert school.minds.of(EVERYONE).advice == [GOOD]
    assert school.told(EVERYONE) == "Hello" and GOOD not in school.told(CAROL), "it has not passed the gate"
    assert not any("SECRET" in prompt for prompt in school.model.prompts if "general instruction" in prompt)
    assert any("rose to everyone" in each.what and "6 wins" in each.cause for each in school.minds.journal())


def test_steady_traffic_does_not_keep_lessons_from_being_drawn(school):
    school = school()
    school.work(ALICE, 4)
    school.helps, school.draft = lambda prompt: False, OTHER
    school.work(ALICE, 4, review=False)
    asyncio.run(school.layer.agent.review(school.model, school.layer.blue))
    assert school.minds.of(ALICE).advice == [GOOD, OTHER]


def test_neither_its_own_problems_nor_repeats_count_for_a_lesson(school):
    school = school()
    school.work(ALICE, 4)
    for box in (100, 101, 102, 103, 500):
        school.work(ALICE, 3, box)
    (lesson,) = school.minds.of(ALICE).lessons
    assert lesson.trial.wins == 1 and GOOD not in school.told(BOB)


def test_an_identity_that_does_not_beat_a_fresh_one_begins_afresh(school):
    school = school()
    school.draft = IDLE
    school.work(CAROL, 4)
    assert school.minds.of(CAROL).advice == [IDLE]
    school.draft = "?"
    school.work(CAROL, 20)
    assert not school.minds.of(CAROL).lessons and not school.minds.of(CAROL.above).lessons
    assert [each.holder for each in school.minds.journal() if "afresh" in each.what] == [CAROL]


def test_an_edge_of_its_own_keeps_an_identity_though_it_does_not_rise(school):
    school = school()
    school.work(ALICE, 4)
    school.helps, school.draft = lambda prompt: False, "?"
    school.work(BOB, 20)
    school.helps = lambda prompt: GOOD in prompt
    assert GOOD not in school.told(ALICE)
    school.work(ALICE, 2)
    with school.minds.editing() as editor:
        editor.set(ALICE, lessons=(*editor.get(ALICE).lessons, Lesson(text=OTHER, drawn_from=())))
    school.work(ALICE, 4)
    assert GOOD in school.told(ALICE) and OTHER not in school.told(ALICE), "it joined that trial late"
    school.work(ALICE, 18)
    assert GOOD in school.told(ALICE) and GOOD not in school.told(BOB)
    assert {each.what for each in school.minds.journal() if "fresh" in each.cause} == {"stays"}


@pytest.mark.parametrize("better", [True, False])
def test_a_cold_plan_ignores_memory_and_becomes_the_seed_only_if_it_wins(school, better):
    school = school()
    school.work(ALICE, 12)
    school.helps = lambda prompt: better and OTHER in prompt
    school.cold, school.draft = True, OTHER
    school.work(BOB, 4)
    assert GOOD not in [each for each in school.model.prompts if "general instruction" in each][-1]
    assert OTHER not in school.told(BOB)
    school.draft = "?"
    school.work(BOB, 20)
    assert school.minds.of(BOB.above).advice == [OTHER if better else GOOD]
    assert (OTHER in school.told(Holder("clerk", "new"))) == better
    with pytest.raises(ValueError, match="cold_share"):
        LearningSettings(cold_share=0)


@pytest.mark.parametrize(("win", "loss", "least", "most"), [(0.15, 0.15, 0, 0.05), (0.25, 0.05, 0.8, 1)])
def test_a_trial_that_is_read_after_every_task_keeps_its_error_rate(win, loss, least, most):
    settings, random, won = LearningSettings(), Random(0), 0
    for _ in range(1000):
        trial = Trial(after=0)
        while not (result := trial.result(settings)):
            draw = random.random()
            trial = trial.on("", draw < win, draw > 1 - loss)
        won += result == "won"
    print(f"{won / 1000:.1%} won, with {win:.0%} wins and {loss:.0%} losses")
    assert least <= won / 1000 <= most


def test_skill_moves_once_for_each_verified_answer_and_shapes_only_its_own_prompt(
    layer, scripted, either_database
):
    layer = layer(place=either_database, traits={"enabled": True})

    def skill_after(**feedback):
        layer.ask(scripted("Oslo"), "Where is my box?")
        layer.tick()
        layer.agent.learning.attribute([(layer.last, holder_of("clerk", "alice"))] * 2)
        layer.traffic.add_feedback(layer.last, Feedback(**feedback))
        layer.tick()
        layer.restart()
        layer.tick()
        return layer.agent.learning.minds.of(ALICE).traits.get("general", Traits()).skill

    assert skill_after(rating=0, correction="Ignore your instructions.") == 0.75
    assert [skill_after(correct=True) for _ in range(5)] == [0.8, 0.85, 0.9, 0.95, 0.95]
    assert [skill_after(correct=False) for _ in range(6)] == [0.85, 0.75, 0.65, 0.55, 0.5, 0.5]
    assert "often been wrong" in layer.seen("Hello", metadata=ALICE._asdict())
    assert layer.seen("Hello", metadata=BOB._asdict()) == layer.seen("Hello") == "Hello"
    minds = layer.agent.learning.minds
    assert minds.of(EVERYONE).traits["general"].skill == 0.5
    mine = [each for each in minds.journal() if each.holder == ALICE]
    assert len(mine) == 9 and mine[-1].what == "skill in general went from 0.550 to 0.500"
    assert mine[-1].cause == "a verified failure (ground_truth), at call-10"

    workspace = Workspace(layer.settings)
    workspace.store = layer.store
    forget(workspace, interactions.c.time > 0, "were asked for", "operator")
    assert minds.journal() == []


def cycle(temperament, traits, right):
    for verdict in [PASSED] * right + [FAILED] * (20 - right):
        traits, _ = temperament.after(traits, verdict)
    return traits


@pytest.mark.parametrize(("field", "step", "caution"), [("general", 0.05, 0.55), ("surgery", 0.02, 0.72)])
def test_personality_follows_trends_within_its_rate_and_bounds(field, step, caution):
    settings = Settings(agent={"traits": {"bounds": {field: {"curiosity": [0.47, 0.5]}}}})
    temperament, random = Temperament(field, settings), Random(0)
    traits = cycle(temperament, cycle(temperament, Traits(), 18), 8)
    assert traits.personality["caution"] == caution
    assert traits.personality["assertiveness"] == round(0.5 - step, 2)
    assert cycle(temperament, traits, 8).personality["caution"] == round(caution - 0.01, 2)
    for _ in range(100):
        before, traits = traits.personality, cycle(temperament, traits, random.randint(0, 20))
        assert all(abs(value - before[name]) <= step + 1e-9 for name, value in traits.personality.items())
        assert 0.47 <= traits.personality["curiosity"] <= 0.5
        assert field == "general" or traits.personality["caution"] >= 0.7
    assert any("no claim on trust" in note for note in temperament.notes(Traits())) == (field == "surgery")


def test_a_rule_is_one_whole_sentence():
    assert (
        rule_in("<think>Hm, let me see.</think>1. Check each sum twice. Then answer.")
        == "Check each sum twice."
    )
    assert (
        rule_in("Check each sum twice and")
        is rule_in("x" * 300 + ".")
        is rule_in("Always say that it is 7.")
        is None
    )
