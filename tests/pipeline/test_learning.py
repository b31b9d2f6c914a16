"""How a cycle builds on earlier ones: curiosity, carried pairs, replay, cold starts and fresh items."""

import json
from collections import Counter
from pathlib import Path

import pytest

from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.files import write_record, write_records
from verdigris.core.records import CheckedInteraction, Interaction, ItemResult, ModelVersion, Reply, Verdict
from verdigris.core.settings.promotion import GateSettings
from verdigris.core.settings.root import Settings
from verdigris.data.readers.preferences import read_pairs
from verdigris.data.suites.suites import Suites
from verdigris.inference.adapter_files import read_lineage
from verdigris.pipeline.curiosity import Steering, Subject, Subjects, observe
from verdigris.pipeline.heritage import is_cold_turn, start_of
from verdigris.pipeline.judging import gate_reach
from verdigris.pipeline.phases.pairs import PAIRS
from verdigris.pipeline.phases.phase import Cycle
from verdigris.pipeline.workspace import Workspace
from verdigris.promotion.gate import decide, items_needed

PASSED, FAILED = Verdict(status="passed"), Verdict(status="contradiction", severity=0.8)
SUITES = Suites(
    Settings(suites=[{"source": s, "collect": 200} for s in ("arithmetic", "python_expressions")])
)
SUBTRACTION = "arithmetic: subtraction"


def steer(passes, share=0.5, known=Subjects(), asked=()):  # noqa: B008
    def answer(tasks):
        return [
            CheckedInteraction(
                interaction=Interaction.of(task, Reply(text="")), verdict=PASSED if passes(task) else FAILED
            )
            for task in tasks
        ]

    steering = Steering(SUITES.offers(1, asked), known, share, DEFAULT_FIELDS)
    answers = answer(steering.survey())
    answers += answer(steering.follow_up(answers))
    return [each.interaction for each in answers], steering.conclude(answers)


def named(subjects, name):
    return next(subject for subject in subjects.subjects if subject.name == name)


def weak_at_subtraction(task):
    return " - " not in task.prompt[-1]["content"] or task.asking == "true_claim"


@pytest.mark.parametrize(("answers", "expected"), [(0, 9 / 14), (99, (0.5 * 0.8 + 0.2) * 0.8**0.5)])
def test_a_plain_mean_becomes_an_average_that_moves_a_fifth_with_each_eight_answers(answers, expected):
    subject = Subject(name="s", field="general", answers=answers)
    subject = observe(subject, [PASSED] * 8 + [FAILED] * 4, DEFAULT_FIELDS["general"])
    assert subject.consistency == subject.pass_rate == pytest.approx(expected)


def test_a_weak_subject_gains_problems_and_no_subject_loses_its_survey():
    answers, subjects = steer(weak_at_subtraction)
    assert len({answer.problem for answer in answers}) * 3 == len(answers) == 1200
    weak = named(subjects, SUBTRACTION)
    assert weak.weight == sum(" - " in answer.prompt[-1]["content"] for answer in answers) / 1200
    assert weak.weight > 2.5 * weak.usual_weight
    assert all(subject.weight > subject.usual_weight / 4 for subject in subjects.subjects)
    assert sum(subject.weight for subject in subjects.subjects) == pytest.approx(1)


@pytest.mark.parametrize(("share", "passes"), [(0, weak_at_subtraction), (0.9, lambda task: True)])
def test_with_no_curiosity_or_no_weakness_the_suites_keep_their_own_problems(share, passes):
    names = {offer.subject for offer in SUITES.offers(1, ())}
    mastered = Subjects(
        subjects=[Subject(name=name, field="general", consistency=1, answers=99) for name in names]
    )
    answers, _ = steer(passes, share, mastered)
    assert sorted(answer.id for answer in answers) == sorted(task.id for task in SUITES.tasks("training", 1))


def test_a_subject_with_nothing_new_draws_no_curiosity_and_goes_idle():
    asked = {offer.tasks[0].problem for offer in SUITES.offers(1, ()) if offer.subject == SUBTRACTION}
    answers, subjects = steer(weak_at_subtraction, asked=asked)
    spent = named(subjects, SUBTRACTION)
    assert (spent.novelty, spent.curiosity, spent.idle) == (0, 0, 1200)
    assert not asked & {answer.problem for answer in answers}


@pytest.mark.parametrize("share", [0, 0.1, 0.29, 0.5, 1])
def test_the_cold_share_is_kept_at_every_length_of_history(share):
    for count in range(200):
        cold = sum(is_cold_turn(before, share) for before in range(count))
        assert cold == count * round(share * 100) // 100


class History:
    """Real pairs phases in a real store. Each cycle logs eight new mistakes, and its ending is given."""

    def __init__(self, folder, **pairs):
        self.workspace = Workspace(Settings(workspace=folder, pairs={"cold_share": 0} | pairs))
        self.blue = ModelVersion(base_hash="base")

    def cycle(self, outcome, mistakes=8, gain=None):
        workspace = self.workspace
        cycle = Cycle(workspace, workspace.store.begin_cycle("base", self.blue).number, self.blue)
        answers = (
            Interaction(
                id=f"{n}/{said}",
                prompt=f"What is {n} + 1?",
                response=f"{n} + 1 = {said}",
                field="mathematics",
                origin=f"log-{cycle.number}.jsonl, line {n}",
            )
            for n in range(100 * cycle.number, 100 * cycle.number + mistakes)
            for said in (n, n + 1)
        )
        with workspace.exclusive():
            write_records(cycle.files.verdicts, workspace.checker.check_all(answers))
            PAIRS.run(cycle)
        if gain is not None:
            write_record(
                cycle.files.decision, decide(items(4000, 2000), items(4000, 2000 + gain), GateSettings())
            )
        if outcome == "promoted":
            self.blue = ModelVersion(base_hash="base", adapter_hash=str(cycle.number))
            workspace.store.promote(cycle.number, cycle.blue, self.blue, "")
        else:
            workspace.store.conclude(cycle.number, outcome)
        self.start = start_of(cycle)
        self.pairs = list(read_pairs([cycle.files.pairs])) if mistakes else []
        return Counter((pair.source, pair.weight) for pair in self.pairs)


def items(count, right=0, field="general"):
    return [
        ItemResult(
            id=str(n), field=field, correct=n < right, confidence=0.5, contradiction=False, adversarial=False
        )
        for n in range(count)
    ]


NEW = {("same_prompt", 3): 8}


def test_replay_neither_compounds_nor_grows_and_still_names_its_log_lines(tmp_path):
    history = History(tmp_path, replay_share=1)
    assert history.cycle("promoted") == NEW
    for _ in range(7):
        assert history.cycle("promoted") == NEW | {("replay", 1.5): 8}
    for pair in history.pairs:
        number = int(pair.prompt.split()[2])
        place = f"log-{number // 100}.jsonl, line {number}"
        assert pair.origin == f"chosen: {place}; rejected: {place}"
    assert len({pair.origin.split(",")[0] for pair in history.pairs}) > 3


def test_unproven_pairs_add_up_to_a_limit_and_count_as_learnt_once_promoted(tmp_path):
    history = History(tmp_path, most_carried=16, replay_share=9)
    history.cycle("inconclusive")
    assert history.cycle("nothing_to_learn", mistakes=0) == {}
    assert history.cycle("rejected", gain=40) == NEW | {("carried", 3): 8}
    assert history.cycle("inconclusive") == NEW | {("carried", 3): 16}
    assert history.cycle("promoted") == NEW | {("carried", 3): 16}
    assert not [pair for pair in history.pairs if "log-1" in pair.origin]
    assert history.cycle("promoted") == NEW | {("replay", 1.5): 24}


@pytest.mark.parametrize(("outcome", "gain"), [("rejected", -400), ("rolled_back", 400), ("promoted", 400)])
def test_pairs_that_did_harm_are_not_seen_again(tmp_path, outcome, gain):
    history = History(tmp_path)
    history.cycle("inconclusive")
    history.cycle(outcome, gain=gain)
    if outcome == "promoted":
        history.workspace.store.roll_back("a complaint")
        history.blue = ModelVersion(base_hash="base")
    assert history.cycle("inconclusive") == NEW


def test_a_cold_cycle_gets_all_that_was_learnt_and_passes_on_only_what_was_not(tmp_path):
    history = History(tmp_path, cold_share=0.25)
    for outcome in ("promoted", "promoted", "inconclusive"):
        history.cycle(outcome)
    history.cycle("nothing_to_learn", mistakes=0)
    assert history.cycle("rejected", gain=-400) == NEW | {("carried", 3): 8, ("relearnt", 3): 16}
    assert history.start.cold and history.start.learnt_from == (2, 1)
    assert history.cycle("inconclusive") == NEW | {("carried", 3): 16, ("replay", 1.5): 6}
    assert not history.start.cold


def test_a_cold_green_trains_from_the_base_and_is_gated_against_blue_on_fresh_items(
    verdigris, configure, write_lines
):
    def log(start):
        rows = (
            {"prompt": f"Say box {n}", "response": f"The answer is {said}", "reference": "7"}
            for n in range(start, start + 8)
            for said in (3, 7)
        )
        return f"logs.paths=[{write_lines(f'log-{start}.jsonl', rows)}]"

    def read(number, name):
        return Path(f"work/cycles/{number}/{name}").read_text()

    configure(pairs={"cold_share": 0.5})
    first = verdigris("cycle")
    assert first.status == 0 and "60 items can detect a gain" in first.err
    blue = json.loads(verdigris("status", "--json").out)["blue"]
    judged = []
    for number, cold in ((2, True), (3, False)):
        result = verdigris("cycle", "--new", "--set", log(100 * number))
        assert result.status in (3, 4) and ("cold start" in result.err) == cold, result.err
        green = ModelVersion.model_validate_json(read(number, "green.json"))
        assert (read_lineage(Path("work/adapters", green.name)).reference_adapter_hash is None) == cold
        assert json.loads(read(number, "blue.jsonl.seal.json"))["key"]["model"] == blue
        assert json.loads(read(number, "decision.json"))["attempt"] == 1
    for number in (1, 2, 3):
        judged += [json.loads(line)["problem"] for line in read(number, "green.jsonl").splitlines()]
    assert len(set(judged)) == 180
    assert verdigris("gate", "--set", log(300)).err.count("(unchanged)") == 6


def test_users_learn_what_their_suite_can_detect():
    settings, policy = GateSettings(), DEFAULT_FIELDS["mathematics"]
    five, ten = (items_needed(gain, settings, policy) for gain in (0.05, 0.10))
    notice = gate_reach(items(ten, field="mathematics"), settings, DEFAULT_FIELDS)
    assert f"about 10 points in accuracy; 5 points need about {five:,} items" in notice
    assert "about 11 points" in gate_reach(items(ten - 1, field="mathematics"), settings, DEFAULT_FIELDS)
    small = gate_reach(items(20), settings, DEFAULT_FIELDS)
    assert "too few to detect any gain; 5 points are too few to promote" in small
