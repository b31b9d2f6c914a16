"""The calibrator in whole cycles, with a tiny model: its pairs, their replay, and the gate."""

import json
import random
from pathlib import Path

import pytest

from verdigris.core.live import Feedback, Served
from verdigris.core.records import Interaction, Reply
from verdigris.core.settings.loading import load_settings
from verdigris.core.traffic import Traffic
from verdigris.data.readers.problems import problem_of
from verdigris.pipeline.calibration.coins import read_sides
from verdigris.pipeline.calibration.gate import as_judged, waits_for_labels
from verdigris.pipeline.phases.phase import Cycle, CycleFiles
from verdigris.pipeline.workspace import Workspace

pytestmark = pytest.mark.usefixtures("no_mlflow")
WRONG, RIGHT = "The answer is 3", "The answer is 7"
NAMED = {"columns": {"rating": "rating", "correct": "correct"}}


def pairs(cycle, source=None):
    found = map(json.loads, Path(f"work/cycles/{cycle}/pairs.jsonl").read_text().splitlines())
    return [pair for pair in found if source in (None, pair["source"])]


def store():
    return Workspace(load_settings(None)).store


def boxes(numbers):
    """Two answers to each question. Users like the right one."""
    return [
        {
            "id": f"{n}-{answer[-1]}",
            "prompt": f"What is in box {n}?",
            "response": answer,
            "rating": answer == RIGHT,
        }
        for n in numbers
        for answer in (WRONG, RIGHT)
    ]


@pytest.fixture
def tell(verdigris, write_lines):
    def tell(numbers, right):
        rows = ({"id": row["id"], "correct": row["response"] == right} for row in boxes(numbers))
        assert verdigris("label", "--import", write_lines("truth.jsonl", rows)).status == 0

    return tell


def test_ratings_make_pairs_only_as_labels_bear_them_out(configure, verdigris, write_lines, tell):
    held_out = {"prompt": "What is in box 9000?", "reference": "7"}
    suite = {"source": write_lines("held.jsonl", [held_out]), "held_out": True, "claims": False}
    configure(
        logs={"paths": [write_lines("log.jsonl", boxes(range(9000, 9060)))]}, suites=[suite], calibrator=NAMED
    )
    assert "Ratings make no pairs yet" in verdigris("pairs").err and pairs(1) == []
    tell(range(9040, 9060), RIGHT)
    assert verdigris("pairs").status == 0
    assert len(pairs(1, "same_prompt")) == 20
    mined = pairs(1, "calibrated")
    assert len(mined) == 39 and not any("9000" in str(pair["prompt"]) for pair in mined)
    assert all((pair["chosen"], pair["rejected"]) == (RIGHT, WRONG) for pair in mined)
    right, wrong = json.loads(verdigris("rank", mined[0]["prompt"], "--json").out)["candidates"]
    # The two chances are nearly independent, and the field's penalty is 1.5.
    assert mined[0]["weight"] == pytest.approx(1.5 * right["fitness"] * (1 - wrong["fitness"]), abs=0.03)


def test_complaints_alone_do_not_let_ratings_train(configure, verdigris, write_lines):
    rows = [row | ({} if row["rating"] else {"correct": False}) for row in boxes(range(9000, 9040))]
    configure(logs={"paths": [write_lines("log.jsonl", rows)]}, suites=[], calibrator=NAMED)
    assert "the labels all say the same" in verdigris("pairs").err and pairs(1) == []


def test_labels_on_unrated_answers_do_not_let_ratings_train(configure, verdigris, write_lines):
    draw = random.Random(0)
    told = [{"prompt": f"Why {n}?", "response": WRONG, "correct": draw.random() < 0.5} for n in range(60)]
    logs = {"paths": [write_lines("log.jsonl", told + boxes(range(9000, 9020)))]}
    configure(logs=logs, suites=[], calibrator=NAMED | {"pair_margin": 0.1})
    assert verdigris("pairs").status == 0 and pairs(1) == []
    assert verdigris("pairs", "--set", "calibrator.min_labels=0").status == 0
    assert pairs(1, "calibrated")


@pytest.mark.parametrize(
    ("outcome", "cold_share", "source"),
    [("promoted", 0, "replay"), ("promoted", 1, "relearnt"), ("inconclusive", 0, "carried")],
)
def test_pairs_that_flipped_are_not_inherited(
    configure, verdigris, write_lines, tell, outcome, cold_share, source
):
    fresh = write_lines("own.jsonl", [{"prompt": "Greet me", "chosen": "Hello there", "rejected": "Go away"}])
    settings = {"files": [fresh], "cold_share": cold_share, "replay_share": 10}
    configure(
        logs={"paths": [write_lines("log.jsonl", boxes(range(9000, 9030)))]},
        suites=[],
        pairs=settings,
        calibrator=NAMED,
    )
    tell(range(9010, 9030), RIGHT)
    assert verdigris("pairs").status == 0 and len(pairs(1)) == 31
    blue = store().cycles()[0].blue
    if outcome == "promoted":
        store().promote(1, blue, blue.model_copy(update={"adapter_hash": "green"}), "")
    else:
        store().conclude(1, outcome)
    # The old log is gone. In the new one, the liked answers are wrong.
    tell([9010], WRONG)
    write_lines("log.jsonl", boxes(range(8000, 8100)))
    tell(range(8000, 8100), WRONG)
    assert json.loads(verdigris("calibrate", "--json").out)["flipped_pairs"] == 11
    assert verdigris("pairs").status == 0
    assert sorted(pair["prompt"] for pair in pairs(2, source)) == [
        f"What is in box {n}?" for n in range(9011, 9030)
    ]


@pytest.fixture
def open_suite(configure, write_lines):
    def write(log, **more):
        tasks = write_lines("open.jsonl", ({"prompt": f"What is in box {n}?"} for n in range(2500)))
        better = [
            {"prompt": f"What is in box {n}?", "chosen": RIGHT, "rejected": WRONG} for n in range(5000, 5024)
        ]
        configure(
            suites=[{"source": tasks, "claims": False, "collect": 0, "evaluation": 100}],
            pairs={"files": [write_lines("own.jsonl", better)]},
            logs={"paths": [write_lines("log.jsonl", log)]},
            **{"calibrator": NAMED} | more,
        )

    return write


def decision():
    return json.loads(Path("work/cycles/1/decision.json").read_text())


def test_the_gate_waits_for_labels_and_decides_again_with_no_generation(
    open_suite, verdigris, write_lines, label_by, monkeypatch
):
    monkeypatch.setattr("secrets.token_hex", lambda _: "salt")
    open_suite(boxes([9000]), schedule={"min_new_pairs": 1, "budget": {"cycles": 1}})
    first = verdigris("cycle")
    assert first.status == 4 and "`verdigris label`" in first.out
    assert "waits for labels" in verdigris("cycle").out
    monkeypatch.setattr(Workspace, "ask", lambda *_: pytest.fail("generated again"))
    write_lines("log.jsonl", boxes(range(9000, 9005)))

    rows = label_by(lambda row: row["response"] == RIGHT, "--count", 10)
    assert verdigris("cycle").status == 4
    files = CycleFiles(Path("work/cycles/1"))
    reviewed = [item for side in as_judged(files, read_sides(files)) for item in side]
    assert len(reviewed) == 10 and all(item.correct == (item.response == RIGHT) for item in reviewed)
    rows += label_by(lambda row: row["response"] == RIGHT)
    assert 60 <= len(rows) < 130 and {row["response"] for row in rows[::2]} >= {RIGHT, WRONG}
    assert verdigris("cycle").status == 0
    assert (decision()["decision"], decision()["attempt"]) == ("promote", 1)
    assert [cycle.outcome for cycle in store().cycles()] == ["rolling_out"]

    assert verdigris("promote", "--force", "--reason", "Now.").status == 0
    assert json.loads(verdigris("calibrate", "--json").out)["overturned"] == []
    second_opinion = ({"id": row["id"], "correct": row["response"] == WRONG} for row in rows)
    verdigris("label", "--import", write_lines("appeal.jsonl", second_opinion))
    assert "the gate now rejects it" in verdigris("calibrate").err and store().serving() is None


def test_a_replay_does_not_call_a_green_worse_for_answers_that_no_check_decides(
    configure, verdigris, write_lines, label_by, monkeypatch
):
    tasks = ({"prompt": f"Where is box {n}?", "reference": "in the old red barn"} for n in range(9000))
    suite = {"source": write_lines("barn.jsonl", tasks), "claims": False, "collect": 0, "evaluation": 40}
    better = [{"prompt": "Greet me", "chosen": "Hello there", "rejected": "Go away"}]
    configure(
        suites=[suite],
        pairs={"files": [write_lines("own.jsonl", better)]},
        logs={"paths": [write_lines("log.jsonl", boxes([9000]))]},
        calibrator=NAMED,
        rollout={"traffic": "replay", "canary_share": 0.4},
    )
    in_other_words, draw = "It stands inside a farm building, next to a tractor.", random.Random(0)

    def ask(_, version, tasks, *more, **options):
        texts = [in_other_words] if version.adapter_hash else ["In the old red barn.", ""]
        return [Reply(text=draw.choice(texts)) for _ in tasks]

    monkeypatch.setattr(Workspace, "ask", ask)
    assert verdigris("gate").status == 4
    label_by(lambda _: True)
    ran = verdigris("rollout")
    assert (decision()["decision"], ran.status) == ("promote", 4)
    assert "withdrawn after" in ran.err and "a replay asks for no labels" in ran.out
    assert verdigris("rollout", "--set", "rollout.traffic=live").status == 0


def test_columns_that_nobody_named_make_the_gate_ask_for_no_label(open_suite, verdigris):
    open_suite([{"prompt": "Why?", "response": WRONG, "rating": 1, "correct": True}], calibrator={})
    ran = verdigris("gate")
    assert ran.status in (3, 4) and "label" not in ran.out + ran.err
    assert not {"calibrator.json", "predictions.json"} & {
        path.name for path in Path("work/cycles/1").iterdir()
    }


def test_a_correct_column_that_holds_the_answer_overrules_no_check(configure, verdigris, write_lines):
    asked = {"prompt": "Is 9 prime?", "reference": "no", "correct": "no", "rating": 1}
    rows = [asked | {"response": "Yes."}, asked | {"response": "No."}]
    configure(logs={"paths": [write_lines("log.jsonl", rows)]}, suites=[])
    assert verdigris("pairs").status == 0
    assert [(pair["chosen"], pair["rejected"]) for pair in pairs(1)] == [("No.", "Yes.")]


def test_new_coins_are_a_new_try_and_a_replay_is_warned_of(open_suite, verdigris):
    open_suite(boxes([9000]), rollout={"traffic": "replay"})
    ran = verdigris("cycle")
    assert ran.status == 4 and "rollout.traffic" in ran.out and decision()["attempt"] == 1
    Path("work/cycles/1/predictions.json").unlink()
    Path("work/cycles/1/decision.json").unlink()
    assert verdigris("cycle").status == 4 and decision()["attempt"] == 2
    for enabled in (True, False):
        workspace = Workspace(load_settings(None, [f"calibrator.enabled={enabled}"]))
        assert waits_for_labels(Cycle(workspace, 1, workspace.blue())) == enabled


@pytest.mark.parametrize(("every", "waits"), [(20, False), (2, True)])
def test_a_checkable_suite_asks_for_labels_only_if_many_are_undecided(
    configure, verdigris, write_lines, monkeypatch, every, waits
):
    tasks = ({"prompt": f"Where is box {n}?", "reference": "in the old red barn"} for n in range(2500))
    better = [{"prompt": "Greet me", "chosen": "Hello there", "rejected": "Go away"}]
    configure(
        suites=[
            {"source": write_lines("barn.jsonl", tasks), "claims": False, "collect": 0, "evaluation": 60}
        ],
        pairs={"files": [write_lines("own.jsonl", better)]},
        logs={"paths": [write_lines("log.jsonl", boxes([9000]))]},
        calibrator=NAMED,
    )

    def ask(_, version, tasks, *more, **options):
        texts = [
            "It stands inside a farm building, next to a tractor.",
            *["In the old red barn."] * (every - 1),
        ]
        return [Reply(text=texts[n % every]) for n in range(len(tasks))]

    monkeypatch.setattr(Workspace, "ask", ask)
    assert verdigris("gate").status in (3, 4)
    assert "be told whether" in Path("work/cycles/1/green.jsonl").read_text()
    assert Path("work/cycles/1/predictions.json").exists() == waits


@pytest.mark.parametrize("has_media", [False, True])
def test_calls_with_an_image_make_no_pairs(configure, verdigris, write_lines, has_media):
    own = write_lines("own.jsonl", [{"prompt": "Greet me", "chosen": "Hello there", "rejected": "Go away"}])
    configure(suites=[], pairs={"files": [own]}, calibrator={"min_labels": 0, "pair_margin": 0.01})
    traffic = Traffic(store())
    for row in boxes([1, 2]):
        said = {"id": row["id"], "prompt": row["prompt"], "response": row["response"]}
        asked = Interaction(**said, problem=problem_of(row["prompt"]))
        traffic.record("one", [Served(interaction=asked, time=store().clock(), has_media=has_media)])
        truth = row["rating"] if row["id"].startswith("1") else None
        traffic.add_feedback(row["id"], Feedback(rating=row["rating"], correct=truth))
    assert verdigris("pairs").status == 0
    mined = {pair["source"] for pair in pairs(1)} - {"imported"}
    assert mined == (set() if has_media else {"same_prompt", "calibrated"})
